"""The page for several tags a row, in Chromium, on a real audit folder."""

from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from cli.commands import logged, run
from playwright.sync_api import expect
from review_page.browsing import answer, served, shown

from demur.review_page.desk import Desk
from demur.workspace.folder import AuditFolder

pytestmark = pytest.mark.slow


@pytest.fixture
def open_page(tabs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:

        def opened(names):
            rng = np.random.default_rng(0)
            tags = ["|".join(rng.choice(names, 2)) for _ in range(60)]
            pd.DataFrame({"id": range(60), "tags": tags}).to_csv("t.csv", index=False)
            run("audit", "t.csv", "--tags", "tags", "--classes", ",".join(names), "--id", "id", "--check", 20)
            page = tabs.new_page()
            page.goto(stack.enter_context(served(Desk(AuditFolder.open(tmp_path / "t-audit"), None))))
            shown(page)
            return page

        yield opened


def test_tags_are_switched_by_key_and_pointer_and_saved_together(open_page):
    page = open_page(["late", "<b>rude</b>", "refund"])
    expect(page.locator("[aria-pressed=true]")).to_have_count(0)  # the given tags stay hidden
    page.keyboard.type("131")
    page.get_by_role("button", name="<b>rude</b>").click()
    assert logged() == {}
    first = answer(page, "Enter")
    second = answer(page, "Enter")
    third = answer(page, "?")
    assert logged() == {first: "<b>rude</b>|refund", second: "none", third: "?"}

    for _ in range(3):
        answer(page, "ArrowLeft")
    assert shown(page) == first
    expect(page.locator("[aria-pressed=true]")).to_have_count(2)
    page.keyboard.press("2")
    page.get_by_role("button", name="Save 1 tag").click()
    expect(page.locator("#last")).to_contain_text("saved refund")
    assert logged() == {first: "refund"}


def test_a_hundred_tags_are_searched_and_fit_a_phone(open_page):
    page = open_page([f"topic {number}" for number in range(100)])
    page.set_viewport_size({"width": 360, "height": 640})
    page.keyboard.type("topic 99\n42\nnothing\n")  # Enter saves nothing while a search finds no tag
    page.keyboard.press("Escape")
    page.get_by_role("option", name="topic 7", exact=True).click()
    page.get_by_role("button", name="Remove topic 42").click()
    expect(page.locator("#save")).to_be_in_viewport(ratio=1)
    row = answer(page, "Enter")
    assert logged() == {row: "topic 7|topic 99"}
