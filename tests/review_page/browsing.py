"""Drives the page in Chromium as a checker would."""

import shutil
import threading
from contextlib import contextmanager

from playwright.sync_api import expect
from review_page.fake_desk import TOKEN, guarded_application
from werkzeug.serving import make_server

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
PATIENCE_MS = 60_000  # ends a hang, and measures nothing

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def served(desk):
    """The address of a page on the desk."""
    server = make_server("127.0.0.1", 0, None, threaded=True)
    server.app, refitter = guarded_application(desk, server.port)
    refitter.start()
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}/{TOKEN}/"
    finally:
        server.shutdown()
        refitter.stop()


def shown(page):
    """The position of the row on the screen, once it takes an answer."""
    page.wait_for_selector("#ask[aria-busy=false]", timeout=PATIENCE_MS)
    return int(page.get_attribute("#row", "data-position"))


def answer(page, key):
    """The position that was answered, once the page has moved on from it."""
    position = shown(page)
    page.keyboard.press(key)
    expect(page.locator(f'#row[data-position="{position}"]')).to_be_hidden()
    return position
