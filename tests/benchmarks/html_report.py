"""Size and load time of the HTML report of a large dataset: python -m tests.benchmarks.html_report [CASES]"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from tests.support.phantoms import nnunet_dataset, rewrite
from tests.support.running import run_cli

SORT = "document.querySelector('#case-table th button').click(); document.body.offsetHeight"


def browse(report, browser):
    """Processor time of the page's main thread, which other work on the machine disturbs less than the clock."""
    loads, sorts = [], []
    for _ in range(5):
        page = browser.new_page()
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(report.as_uri())
        page.evaluate("new Promise(requestAnimationFrame)")
        loads.append(busy_milliseconds(session))
        page.evaluate(SORT)
        sorts.append(busy_milliseconds(session) - loads[-1])
        drawn = page.locator("template[id^=pictures]").count()
        page.close()
    load, sort = statistics.median(loads), statistics.median(sorts)
    return f"{report.stat().st_size / 1e6:.1f} MB, {drawn} cases drawn, load {load:.0f} ms, sort {sort:.0f} ms"


def busy_milliseconds(session):
    metrics = session.send("Performance.getMetrics")["metrics"]
    return 1000 * next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")


def measure(title, dataset, browser):
    report = dataset.with_name("report.html")
    run_cli("scan", dataset, "--no-env", "--no-cache", "--output", report, timeout=3600)
    print(f"{title}: {browse(report, browser)}", flush=True)


def main(cases=2000):
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        dataset = nnunet_dataset(Path(folder), cases)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        measure(f"{cases:,} cases as generated", dataset, browser)
        for path in (dataset / "labelsTr").iterdir():
            rewrite(path, lambda label: np.where(label == 1, 9, label).astype(np.uint8))
        measure(f"{cases:,} cases, each with an error", dataset, browser)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
