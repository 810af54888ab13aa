import subprocess
import sys


def test_loading_the_checks_does_not_import_numpy():
    code = (
        "import sys; from preflight.plugins.registry import discover; discover();"
        "from preflight_checks.analysis.numeric import np;"
        "print('numpy' in sys.modules, np.arange(4).sum(), 'numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "6", "True"]
