"""The page in Chromium, on a desk in memory."""

from contextlib import ExitStack
from dataclasses import replace

import pytest
from PIL import Image
from playwright.sync_api import expect
from review_page.browsing import answer, served, shown
from review_page.fake_desk import FakeDesk

from demur import InputError

pytestmark = pytest.mark.slow

MANY = [f"kind {number}" for number in range(997)] + ["Crème brûlée", "other", "?"]


@pytest.fixture
def open_page(tabs):
    with ExitStack() as stack:

        def opened(desk):
            page = tabs.new_page()
            page.goto(stack.enter_context(served(desk)))
            shown(page)
            return page

        yield opened


def test_answers_notes_and_undo_by_keyboard_alone(open_page):
    desk = FakeDesk()
    page = open_page(desk)
    answer(page, "2")
    page.keyboard.type("+1 or 3?\n")
    answer(page, "?")
    answer(page, "!")
    assert desk.log == [(0, "delivery", "ada", ""), (1, "?", "ada", "1 or 3?"), (2, "other", "ada", "")]

    page.reload()
    assert answer(page, "ArrowLeft") == 3
    assert answer(page, "Control+z") == 2
    assert (shown(page), page.input_value("#note"), desk.saved) == (1, "1 or 3?", {0: "delivery"})
    expect(page.locator("#earlier")).to_have_text("You have withdrawn “Cannot tell”.")
    page.get_by_label("Your name").fill("Grace")
    page.keyboard.press("Enter")
    shown(page)
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="billing", exact=True)).to_be_focused()
    answer(page, "Enter")
    assert (desk.log[-1], shown(page)) == ((1, "billing", "Grace", ""), 2)


def test_a_held_or_doubled_key_answers_one_row(open_page):
    desk = FakeDesk()
    page = open_page(desk)
    page.keyboard.down("1")
    expect(page.locator("#row-name")).to_have_text("Row 2")
    shown(page)
    page.keyboard.down("1")  # a repeat
    page.keyboard.up("1")
    assert shown(page) == 1
    # The key comes twice before the answer is saved, and once more as the next row appears.
    page.evaluate("""() => {
        const press = () => dispatchEvent(new KeyboardEvent("keydown", {key: "2"}));
        new MutationObserver(press).observe(document.getElementById("row-name"), {childList: true});
        press();
        press();
    }""")
    assert shown(page) == 2
    assert [entry[:2] for entry in desk.log] == [(0, "billing"), (1, "delivery")]


def test_search_among_a_thousand_classes(open_page):
    desk = FakeDesk(MANY)
    page = open_page(desk)
    page.keyboard.type("\nno such class\n")
    expect(page.locator("#match-count")).to_contain_text("No class")
    page.keyboard.press("Escape")
    for typed in ["CREME bru", "99", "kind 9", "?", "oth"]:
        page.keyboard.type(typed)
        answer(page, "Enter")
    page.keyboard.type("kind 50")
    page.keyboard.press("ArrowDown")
    answer(page, "Enter")
    assert list(desk.saved.values()) == ["Crème brûlée", "kind 99", "kind 9", "?", "other", "kind 500"]


def test_text_stays_text(open_page):
    markup = "<img src=x onerror=alert(1)>\u202e\x1b"
    spelled = r"<img src=x onerror=alert(1)>\u202e\x1b"
    desk = FakeDesk([markup, "b"], cells=lambda _: [(markup, markup)])
    desk.title = markup
    desk.meanings = {markup: markup}
    page = open_page(desk)
    page.fill("#note", markup)
    page.keyboard.press("Enter")
    answer(page, "1")
    page.click("#open-past")
    for part in "#title", "dt", "dd", "#classes bdi", "#last b", "#past-rows b", "#meanings dd":
        assert page.locator(part).first.text_content() == spelled
    assert (page.locator("img").count(), desk.log) == (0, [(0, markup, "ada", spelled)])


@pytest.mark.parametrize("classes", [["x" * 300, "y"], MANY])
def test_a_wide_row_fits_a_phone_with_the_answers_in_sight(open_page, classes):
    cells = [(f"column_{at}" * 3, "1.5") for at in range(2000)] + [("text", "w" * 5000)]
    page = open_page(FakeDesk(classes, cells=lambda _: cells))
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    expect(page.locator("#question")).to_be_in_viewport()
    assert page.locator("#cells dd").last.text_content() == "w" * 5000
    page.get_by_role("button", name="Show 1,880 more columns").press("Enter")
    assert page.locator("#cells dd").count() == len(cells)


@pytest.mark.parametrize("count", [10, 72])
def test_a_small_phone_shows_the_whole_picture_and_undo(open_page, tmp_path, count):
    Image.new("RGB", (300, 300), "red").save(tmp_path / "a.png")
    desk = FakeDesk([f"a long name that ends in {number}" for number in range(count)])
    cards = desk.cards
    desk.cards = lambda rows: [replace(card, pictures=[("photo", str(tmp_path / "a.png"))]) for card in cards(rows)]
    page = open_page(desk)
    page.set_viewport_size({"width": 375, "height": 553})
    for part in "img", "#undo", "#others":
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    assert page.locator("img").bounding_box()["height"] > 150
    assert page.locator("#classes button, #matches li").count() == count


def test_it_pauses_when_looks_stop_paying_and_at_the_budget_and_ends_with_the_rows(open_page):
    desk = FakeDesk(rows=4, asked=3, budget=3)
    page = open_page(desk)
    title = page.locator("#end-title")
    answer(page, "1")
    desk.worth_continuing = False
    page.reload()
    expect(title).to_have_text("This is a good place to stop.")
    page.keyboard.type("1")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    answer(page, "1")
    answer(page, "1")
    expect(title).to_contain_text("3 answers you planned")
    expect(page.get_by_text("demur apply t --out u.csv")).to_be_visible()
    expect(page.locator("#stillWrong")).to_contain_text("About 6.4% of the labels, probably 2.8% to 11.7%.")
    page.get_by_role("button", name="Go on").click()
    page.reload()
    answer(page, "1")
    expect(title).to_have_text("There is no row left to check.")
    page.keyboard.press("ArrowLeft")
    assert shown(page) == 3


def test_an_answer_waits_while_the_server_is_out_of_reach(open_page):
    desk = FakeDesk()
    page = open_page(desk)
    page.route("**/api/rows", lambda _: None)  # so that it is the answer that finds the server gone
    page.route("**/api/answer", lambda route: route.abort())
    page.keyboard.press("2")
    expect(page.locator("#connection")).to_contain_text("“delivery” for Row 1 may not be saved")
    page.keyboard.press("3")
    expect(page.locator("#row-name")).to_have_text("Row 1")
    page.unroute_all(behavior="ignoreErrors")
    assert (shown(page), desk.saved) == (1, {0: "delivery"})
    expect(page.locator("#connection")).to_be_hidden()


def test_the_page_says_what_went_wrong(open_page):
    desk = FakeDesk()
    page = open_page(desk)
    desk.broken["record"] = InputError("The disk is full.")
    page.keyboard.press("2")
    expect(page.locator("#notice")).to_contain_text("for Row 1 was not saved. The disk is full.")
    assert shown(page) == 0

    desk.broken = {"refit": ValueError("no luck")}
    for position in range(12):
        desk.record(position, "returns", checker="ben")
    expect(page.locator("#failure")).to_contain_text("ValueError: no luck.")
