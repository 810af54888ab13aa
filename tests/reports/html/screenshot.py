"""Make docs/report.png again, from the demo's generated data: python -m tests.reports.html.screenshot"""

import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from preflight.cli.demo import write_demo
from preflight.reports import save
from tests.support.browsing import CHROMIUM, illustrated

PICTURE = Path(__file__).parents[3] / "docs" / "report.png"
WIDTH = 1200
PARTS = {"": 443, "#case=scan_08": 396}
"""The top of the page, and below it an open case: each address with its height."""


def main():
    whole, top = Image.new("RGB", (WIDTH, sum(PARTS.values()))), 0
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(folder, "report.html")
        save(illustrated(write_demo(Path(folder))), report)
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(viewport={"width": WIDTH, "height": 900})
        for address, height in PARTS.items():
            page.goto(report.as_uri() + address)
            page.evaluate("Promise.all([...document.images].map(image => image.decode()))")
            whole.paste(Image.open(io.BytesIO(page.screenshot())).crop((0, 0, WIDTH, height)), (0, top))
            top += height
    whole.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
