"""Run by path: `python launch.py PROBE SCRATCH`."""

from __future__ import annotations

import os
import sys

PACKAGE = "_preflight_probes"
HERE = os.path.dirname(os.path.realpath(__file__))


def load_package() -> None:
    # Python puts a script's folder on the path, where our modules would shadow the user's.
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != HERE]
    import types

    package = sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    package.__path__ = [HERE]


def main(probe: str, scratch: str) -> None:
    import faulthandler
    import importlib
    import json

    faulthandler.enable()
    os.environ["PREFLIGHT_PROBE_SCRATCH"] = scratch
    with open(os.path.join(scratch, "request.json"), encoding="ascii") as stream:
        request = json.load(stream)
    if "address_space" in request and sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (request["address_space"],) * 2)
    importlib.import_module(f"{PACKAGE}.{probe}").run(request)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # torch's shutdown is slow, and can hang after a fault


# Children that multiprocessing spawns run this file again as __mp_main__, and need the package to unpickle their work.
if __name__ in ("__main__", "__mp_main__"):
    load_package()
if __name__ == "__main__":
    main(*sys.argv[1:])
