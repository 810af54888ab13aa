import pytest
from playwright.sync_api import sync_playwright

from preflight.reports import save
from tests.support.browsing import CHROMIUM, damaged_dataset, illustrated


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser, tmp_path):
    """Open an outcome's page offline. No test may leave an error in the console, or fetch anything."""
    context = browser.new_context(offline=True)
    page = context.new_page()
    trouble = []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith(tmp_path.as_uri()) or trouble.append(request.url))

    def open_page(subject, address=""):
        path = tmp_path / f"report{len(list(tmp_path.glob('*.html')))}.html"
        save(subject, path)
        page.goto(path.as_uri() + address)
        return page

    yield open_page
    context.close()
    assert trouble == []


@pytest.fixture(scope="session")
def damaged(tmp_path_factory):
    return illustrated(damaged_dataset(tmp_path_factory.mktemp("html")))
