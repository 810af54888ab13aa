import json
import re
from pathlib import Path

from preflight import case_check
from preflight.cli import catalogue
from preflight.plugins.registry import discover
from tests.support.policy import THICK_SLICES, write
from tests.support.running import run_cli

SECTIONS = ["What it checks", "Why it matters", "How to fix it", "Options"]


def built_in_entries():
    registry = discover()
    assert registry.failures == {}
    return catalogue.in_order(catalogue.entry_for(c) for id, c in registry.checks.items() if id not in registry.origins)


def test_the_reference_page_is_current():
    page = (Path(__file__).parents[2] / "docs" / "checks.md").read_text(encoding="utf-8")
    current = page == catalogue.reference_page(built_in_entries())
    assert current, "run: preflight checks --format markdown > docs/checks.md"


def test_every_built_in_check_fills_every_section():
    assert [entry.id for entry in built_in_entries() if not (entry.summary and entry.why and entry.fix)] == []


def test_checks_lists_every_check_on_a_line():
    run = run_cli("checks")
    assert run.returncode == 0
    assert sorted(re.findall(r"^  (\S+)", run.stdout, re.MULTILINE)) == sorted(discover().checks)
    topics = re.findall(r"^(\S.*):\n  (\w+)", run.stdout, re.MULTILINE)
    assert topics[:3] == [("Files", "file"), ("Cases and their names", "pair"), ("Labels", "label")]
    assert [title for title, prefix in topics if title == prefix] == [], "add the prefix to a topic in the catalogue"


def test_advice_to_look_at_an_overlay_says_what_draws_it():
    text = catalogue.explanation(catalogue.entry_for(discover().checks["label-mirrored"]))
    assert "preflight scan DATASET -o report.html" in " ".join(text.split())


def test_checks_narrows_by_prefix_and_gives_json(tmp_path):
    plugin = write(tmp_path / "acme.py", THICK_SLICES)
    (entry,) = json.loads(run_cli("checks", "acme", "--format", "json", "--plugin", plugin).stdout)["checks"]
    assert entry == {
        "id": "acme-thick-slices",
        "scope": "case",
        "severity": "warning",
        "summary": "Slices are thin enough for the protocol.",
        "why": "Thick ones blur small lesions.",
        "fix": "",
        "options": {"max-mm": 5.0},
        "plugin": str(plugin.resolve()),
    }


def test_checks_names_a_broken_plugin(tmp_path):
    run = run_cli("checks", "--plugin", write(tmp_path / "broken.py", "def ("))
    assert (run.returncode, "broken.py" in run.stderr, "file-truncated" in run.stdout) == (3, True, True)


def test_explain_has_fixed_sections_even_without_a_docstring():
    bare = catalogue.explanation(catalogue.entry_for(case_check("x-bare")(lambda case: ())))
    for text in (run_cli("explain", "file-truncated").stdout, bare):
        assert re.findall(r"\n\n(\S.*)\n  \S", text) == SECTIONS


def test_explain_and_findings_take_the_same_fix_from_a_docstring():
    @case_check("x-thin")
    def thin(case):
        """Slices are thin. Thick ones blur lesions. Fix: Export the thin series."""

    assert catalogue.entry_for(thin).fix == thin.fix == "Export the thin series."


def test_explain_suggests_the_nearest_id():
    run = run_cli("explain", "file-truncatd")
    assert (run.returncode, run.stdout) == (2, "")
    assert "Did you mean 'file-truncated'?" in run.stderr
