import pytest
from playwright.sync_api import sync_playwright
from review_page.browsing import CHROMIUM


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def tabs(browser):
    """A browser's window. An error in a script of any of its tabs fails the test."""
    errors = []
    with browser.new_context() as context:
        context.on("weberror", lambda event: errors.append(event.error))
        yield context
    assert not errors
