"""No check leaves its fault to another: selected alone, each reports its own beside a second fault."""

from importlib import import_module
from pathlib import Path

import pytest

from preflight.plugins.registry import discover
from tests.support.planted import PLANTED

for module in Path(__file__).parent.glob("*/planted.py"):
    import_module(f"tests.checks.{module.parent.name}.planted")

REGISTRY = discover()


@pytest.mark.parametrize("check", [id for id in REGISTRY.checks if id not in REGISTRY.origins])
def test_selected_alone_it_reports_its_own_fault(check, tmp_path_factory):
    assert check in PLANTED, "add it to the planted.py of its topic"
    for other, plant in PLANTED[check]:
        report_of = plant(tmp_path_factory.mktemp("planted"))
        assert other != check
        assert other in {finding.check for finding in report_of(other).findings}, "the second fault is missing"
        alone = report_of(check)
        assert check in {finding.check for finding in alone.findings}
        assert not [result for result in alone.checks if result.status == "crashed"]
