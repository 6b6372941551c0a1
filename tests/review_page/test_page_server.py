"""The server's side of the page, on a desk in memory."""

from dataclasses import replace

import pytest
from review_page.fake_desk import TOKEN, FakeDesk, guarded_application
from werkzeug.test import Client

from demur import InputError
from demur._core.interval import Interval
from demur.review_page.routes import LONGEST_NAME, LONGEST_NOTE, MOST_REQUEST_BYTES, choices_for
from demur.review_page.server import listen
from demur.review_page.tabs import LEASE_SECONDS, ROUND, OpenTabs

PORT = 8123
ORIGIN = f"http://127.0.0.1:{PORT}"


class Page:
    def __init__(self, desk):
        self.desk = desk
        application, self.refitter = guarded_application(desk, PORT)
        self.client = Client(application)

    def get(self, path, **headers):
        return self.client.get(path, base_url=ORIGIN, headers=headers)

    def post(self, name, body, *, token=TOKEN, **headers):
        body = {"tab": "a", "who": "", "lead": "", "look": 0, "final": False} | body
        return self.client.post(f"/{token}/api/{name}", base_url=ORIGIN, json=body, headers=headers)

    def rows(self, tab="a", held=(), going_on=False):
        return self.post("rows", {"tab": tab, "held": list(held), "goingOn": going_on}).json

    def answer(self, position, answer="billing", *, token=TOKEN, headers=None, **more):
        body = {"position": position, "answer": answer, "note": ""} | more
        return self.post("answer", body, token=token, **headers or {})

    def undo(self, position, tab="a"):
        return self.post("undo", {"tab": tab, "position": position, "who": ""})

    def answer_next(self, count):
        for position in list(self.desk.waiting())[:count]:
            assert self.answer(position).status_code == 200


@pytest.fixture
def page():
    return Page(FakeDesk())


@pytest.mark.parametrize(
    ("classes", "keys"),
    [
        (["cat", "dog"], "12"),
        (["0", "1"], "01"),
        (["B", "C", "7"], "bc7"),
        (["-1", "1"], "ab"),
        (["0.5", "2.0", "none"], "abc"),
        (["a", "A"], "12"),
        ([f"kind {letter}" for letter in "abcdefghijkl"], "1234567890ab"),
        (["1", "b", "both"], ""),
        ([f"kind {number}" for number in range(27)], ""),
    ],
)
def test_no_key_looks_like_another_class(classes, keys):
    assert "".join(choice.key or "" for choice in choices_for(classes) if choice.is_class) == keys


@pytest.mark.parametrize("name", ["?", "other"])
def test_a_class_with_the_name_of_another_answer_is_offered_once(name):
    choices = choices_for(["cat", name])
    assert [choice.is_class for choice in choices if choice.answer == name] == [True]
    assert {choice.answer for choice in choices} == {"cat", "?", "other"}


@pytest.mark.parametrize("token", ["", "x", TOKEN[:-1], TOKEN + "0", TOKEN.upper(), "é"])
def test_everything_needs_the_token(page, token):
    assert page.get(f"/{token}/").status_code == 403
    assert page.get(f"/{token}/static/page.js").status_code == 403
    assert page.answer(0, token=token).status_code == 403
    assert not page.desk.log


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": f"example.test:{PORT}"},
        {"Host": "127.0.0.1:1"},
        {"Host": f"example.test:{PORT}", "Origin": f"http://example.test:{PORT}"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_other_hosts_and_origins_are_refused(page, headers):
    assert page.answer(0, headers=headers).status_code == 403
    assert not page.desk.log
    own = {"Host": f"localhost:{PORT}", "Origin": f"http://localhost:{PORT}"}
    assert page.answer(0, headers=own).status_code == 200


@pytest.mark.parametrize("path", ["static/../routes.py", "static/%2e%2e%2froutes.py", "static/", "check.csv"])
def test_no_other_file_is_served(page, path):
    assert page.get(f"/{TOKEN}/{path}").status_code == 404


@pytest.mark.parametrize("path", ["/", f"/{TOKEN}/", f"/{TOKEN}/static/page.js", f"/{TOKEN}/nothing"])
def test_every_reply_has_the_policies(page, path):
    headers = page.get(path).headers
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    assert (headers["Referrer-Policy"], headers["Cache-Control"]) == ("no-referrer", "no-store")


def test_the_address_works_without_its_last_slash(page):
    assert page.get(f"/{TOKEN}").headers["Location"] == f"{ORIGIN}/{TOKEN}/"


def test_the_server_listens_on_loopback_and_names_a_port_that_is_taken():
    with listen(None) as listener:
        host, port = listener.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(InputError, match=f"Port {port} is taken.*--port"):
            listen(port)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"position": 20}, 400),
        ({"position": -1}, 400),
        ({"position": True}, 400),
        ({"position": "0"}, 400),
        ({"answer": None}, 400),
        ({"final": True}, 400),
        ({"final": True, "lead": "x"}, 400),
        ({"who": None}, 400),
        ({"note": "x" * (LONGEST_NOTE + 1)}, 400),
        ({"note": "x" * MOST_REQUEST_BYTES}, 413),
    ],
)
def test_a_bad_request_records_nothing(page, change, status):
    reply = page.answer(**{"position": 0} | change)
    assert (reply.status_code, list(reply.json), page.desk.log) == (status, ["error"], [])


def test_the_longest_note_and_name_fit_in_a_request(page):
    assert page.answer(0, note="😀" * LONGEST_NOTE, who="😀" * LONGEST_NAME).status_code == 200


def test_a_row_that_was_not_asked_about_cannot_be_fetched(page):
    assert page.rows(held=[50, [], "x"])["hand"] == [0, 1, 2, 3]
    assert page.undo(50).status_code == 400


def test_a_range_too_wide_to_mean_anything_is_left_out(page):
    tally = replace(page.desk.progress(), given_wrong=Interval(0.56, 0.01, 0.99), still_wrong=Interval(0.2, 0.1, 0.3))
    page.desk.progress = lambda: tally
    shown = page.rows()["progress"]
    assert (shown["givenWrong"], shown["stillWrong"]["text"]) == (None, "20.0%")


def test_an_answer_is_recorded_with_its_name_and_note(page):
    page.answer(0, "delivery", who=" Grace ", note="odd\ud800\0")
    page.answer(1, "?")
    page.answer(2, "other")
    assert page.desk.log == [(0, "delivery", "Grace", r"odd\ud800\x00"), (1, "?", "ada", ""), (2, "other", "ada", "")]


def test_an_undone_row_stays_with_its_tab(page):
    page.answer(0)
    page.rows()
    page.undo(0)
    assert page.rows("b")["hand"] == [5, 6, 7, 8]


def test_the_rows_of_a_silent_tab_come_back():
    now = [0]
    tabs = OpenTabs(clock=lambda: now[0])
    rows = list(range(12))
    first = tabs.deal("a", "ada", held=[], waiting=rows)
    now[0] = LEASE_SECONDS - 1
    assert tabs.deal("b", "ada", held=[], waiting=rows) == [4, 5, 6, 7]
    now[0] = LEASE_SECONDS + 1
    assert tabs.deal("c", "ada", held=[], waiting=rows) == first
    assert tabs.deal("a", "ada", held=first, waiting=rows) == [8, 9, 10, 11]


def test_it_refits_each_round_and_at_the_budget_and_asks_no_further():
    page = Page(FakeDesk(asked=0, budget=35))
    page.rows()
    for _ in range(36):
        page.refitter.step()
        assert len(page.desk.waiting()) < 2 * ROUND
        page.answer_next(1)
    assert (page.desk.refits, page.desk.asked) == ([10, 20, 30, 35], 35)
    page.rows(going_on=True)
    page.refitter.step()
    assert len(page.desk.waiting()) == ROUND


def test_a_tab_gets_rows_when_others_hold_the_rest_of_the_budget():
    page = Page(FakeDesk(asked=3, budget=3))
    page.rows("a")
    assert page.rows("b")["hand"] == []
    page.refitter.step()
    assert page.rows("b")["hand"] == [3, 4, 5, 6]


def test_answers_from_elsewhere_bring_a_refit(page):
    for position in range(ROUND):
        page.desk.record(position, "returns", checker="ben")
    page.refitter.step()
    assert page.rows()["progress"]["changes"] == "Refits: 1."


def test_a_failed_refit_is_shown_until_one_succeeds(page):
    page.desk.broken["refit"] = MemoryError()
    page.rows()
    page.answer_next(15)
    page.refitter.step()
    assert page.rows()["failure"] == "MemoryError."
    assert len(page.desk.waiting()) > ROUND
    page.desk.broken.clear()
    page.refitter.step()
    assert page.rows()["failure"] is None
