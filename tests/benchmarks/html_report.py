"""Size and load time of the HTML report of a large dataset: python -m tests.benchmarks.html_report [CASES]"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from tests.support.phantoms import nnunet_dataset, rewrite
from tests.support.running import run_cli

LOADED = "performance.getEntriesByType('navigation')[0].loadEventEnd"
SORTED = """() => {
    const start = performance.now();
    document.querySelector('#case-table th').click();
    document.body.offsetHeight;
    return performance.now() - start;
}"""


def measure(title, dataset, browser):
    report = dataset.with_name("report.html")
    run_cli("scan", dataset, "--no-env", timeout=3600)  # fills the cache
    started = time.monotonic()
    run_cli("scan", dataset, "--no-env", "--output", report, timeout=3600)
    written = time.monotonic() - started
    loads, sorts = [], []
    for _ in range(5):
        page = browser.new_page()
        page.goto(report.as_uri())
        loads.append(page.wait_for_function(LOADED).json_value())
        sorts.append(page.evaluate(SORTED))
        pictured = page.locator("[data-card]").count()
        page.close()
    print(
        f"{title}: {report.stat().st_size / 1e6:.1f} MB, {pictured} flagged cases drawn, cached scan {written:.0f} s, "
        f"load {statistics.median(loads):.0f} ms, sort {statistics.median(sorts):.0f} ms",
        flush=True,
    )


def main(cases=10_000):
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        dataset = nnunet_dataset(Path(folder), cases)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        measure(f"{cases:,} cases as generated", dataset, browser)
        for path in (dataset / "labelsTr").iterdir():
            rewrite(path, lambda label: np.where(label == 1, 9, label).astype(np.uint8))
        measure(f"{cases:,} cases, each with an error", dataset, browser)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
