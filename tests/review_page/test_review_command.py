"""`demur review` in a process of its own, on a real audit folder."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from cli.commands import refused, run, table
from playwright.sync_api import expect
from review_page.browsing import answer, shown

import demur
from demur.review_page.desk import Desk, read_guide
from demur.review_page.server import listen
from demur.workspace.folder import AuditFolder
from demur.workspace.log import AnswerLog

FOLDER = Path("t-audit")


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    place = tmp_path_factory.mktemp("audited")
    table(400).drop(columns="truth").to_csv(place / "t.csv", index=False)
    options = ["--label", "label", "--scores", "p", "--show", "id", "--check", 20]
    run("audit", place / "t.csv", *options, "--out", place / FOLDER)
    return place


@pytest.fixture
def start(audited, tmp_path, monkeypatch):
    """Starts the command on a copy of the audit, and gives its process and address."""
    shutil.copytree(audited, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:

        def started(*options, browser=("--no-browser",)):
            command = [sys.executable, "-m", "demur", "review", FOLDER, *browser, *map(str, options)]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8")
            stack.enter_context(process)
            stack.callback(process.kill)
            address = next((line.strip() for line in process.stdout if "http://" in line), None)
            assert address, process.stderr.read()
            return process, address

        yield started


def saved():
    return {row: entries[0].answer for row, entries in AnswerLog(FOLDER).read().standing.items()}


def opened(tabs, address):
    page = tabs.new_page()
    page.goto(address)
    return page


def test_a_port_that_is_taken_and_a_missing_folder_are_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with listen(None) as listener:
        port = listener.getsockname()[1]
        assert f"Port {port} is taken" in refused("review", FOLDER, "--port", port)
    assert "t-audit" in refused("review", FOLDER)


@pytest.mark.slow
def test_the_browser_is_given_a_private_file_that_leads_to_the_page(start, tabs, monkeypatch):
    os.mkfifo("arguments")
    monkeypatch.setenv("BROWSER", "sh -c 'echo %s > arguments'")
    process, address = start(browser=())
    argument = Path("arguments").read_text().strip()
    (opener,) = FOLDER.resolve().glob(".*.html")
    assert argument == opener.as_uri()
    assert opener.stat().st_mode & 0o077 == 0
    opened(tabs, argument).wait_for_url(address)
    process.terminate()
    process.wait()
    assert not opener.exists()


@pytest.mark.slow
def test_answers_survive_a_kill_and_the_page_says_that_the_server_is_gone(start, tabs):
    process, address = start()
    page = opened(tabs, address)
    answers = {answer(page, "2"): "schön", answer(page, "?"): "?"}
    process.kill()
    process.wait()
    assert saved() == answers
    expect(page.locator("#connection")).to_contain_text("All your answers are saved")
    unsaved = int(page.get_attribute("#row", "data-position"))
    page.keyboard.press("1")

    process, new_address = start("--port", urlsplit(address).port)
    expect(page.locator("#connection")).to_contain_text("started again. Go on at the new address in the terminal. All")
    page = opened(tabs, new_address)
    assert (shown(page), saved()) == (unsaved, answers)
    expect(page.locator("#count")).to_contain_text("2 of")
    page.click("#open-past")
    page.select_option("#past-filter", "Cannot tell")
    page.click("#past-rows button")
    expect(page.locator("#earlier")).to_contain_text("You answered Cannot tell.")
    answers[answer(page, "1")] = "fine"
    assert (shown(page), saved(), len(answers)) == (unsaved, answers, 2)

    process.send_signal(signal.SIGHUP)
    assert process.wait() == 0
    assert "Rows checked: 2" in (FOLDER / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_two_checkers_share_the_rows_and_a_lead_settles_their_dispute(start, tabs):
    Path("guide.csv").write_text("class,meaning\nFINE,Nothing is amiss\n")
    process, address = start("--budget", 40, "--checker", "ana", "--guide", "guide.csv", "--lead")
    for_lead = next(line.strip() for line in process.stdout if "http://" in line)
    assert "Another `demur review` is serving" in refused("review", FOLDER)
    ana = opened(tabs, address)
    disputed = answer(ana, "1")
    demur.open_audit(FOLDER).answer([disputed], ["schön"], checker="ben")
    ben = opened(tabs, address)
    shown(ben)
    ben.fill("#who", "Ben")
    ben.keyboard.press("Enter")
    with ThreadPoolExecutor(1) as pool:
        verify = pool.submit(run, "verify", FOLDER)
        rows = [answer(page, "1") for page in [ana, ben] * 3]
        verify.result()
    assert len(set(rows)) == 6

    ben.click("#open-guide")
    expect(ben.locator("#meanings dd")).to_have_text("Nothing is amiss")
    ben.fill("#new-class", "broken")
    ben.click("#add-class")
    expect(ana.locator("#classes bdi")).to_have_text(["fine", "schön", "broken"])
    ana.click("#open-past")
    expect(ana.locator("#past-rows b")).to_have_text(["fine"] * 4)

    left_open = shown(ben)
    ben.goto("about:blank")
    lead = opened(tabs, for_lead)
    assert shown(lead) == left_open
    lead.get_by_role("button", name="Disputes").click()
    lead.get_by_role("button", name="ana answered fine. ben answered schön.").click()
    expect(lead.locator("#question")).to_contain_text("Settle it")
    assert answer(lead, "3") == disputed

    process.send_signal(signal.SIGINT)
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert output.endswith("demur apply t-audit --out t-corrected.csv\n")
    assert urlsplit(address).path.strip("/") not in errors
    review = demur.open_audit(FOLDER)
    assert (review.labels[disputed], list(review.checkers.index)) == ("broken", ["ana", "ben"])
    assert "Nothing is amiss" in (FOLDER / "guide.json").read_text()


@pytest.mark.usefixtures("start")
def test_a_second_look_goes_to_the_other_checker_and_a_repeated_answer_counts_once():
    desk = Desk(AuditFolder.open(FOLDER), budget=None)
    desk.ask(30, "ana")
    first = list(desk.waiting("ana"))
    for turn, position in enumerate(first * 2):
        desk.record(position, desk.classes[turn % 2], checker="ana")
    assert desk.progress().answered == 30
    desk.refit()
    desk.ask(400, "ben")
    again = {position: look for position, look in desk.waiting("ben").items() if position in first}
    assert set(again.values()) == {1}
    assert set(desk.waiting("ana")) == set(desk.waiting("ben")) - set(again)


def test_a_guide_needs_no_header_and_names_only_classes(tmp_path):
    guide = tmp_path / "guide.csv"
    guide.write_text("cat;A small feline\nDog;It barks, often\n")
    assert read_guide(guide, ["cat", "dog"]) == {"cat": "A small feline", "dog": "It barks, often"}
    with pytest.raises(demur.InputError, match="'Dog' in its first column"):
        read_guide(guide, ["cat", "cow"])


def test_a_review_that_measures_grades_lists_them_in_order_and_shows_its_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = table(200, names=("low", "high")).rename(columns={"p": "p_high"})
    frame.to_csv("t.csv", index=False)
    options = ["--classes", "low,high", "--ordered", "--goal", "measure"]
    run("audit", "t.csv", "--label", "label", "--scores", "p_high", *options)
    folder = AuditFolder.open(FOLDER)
    rows = folder.review().ask(40)
    folder.review().answer(rows, frame["truth"][rows].tolist())
    desk = Desk(folder, None)
    assert desk.classes == ["low", "high"]
    assert desk.progress().changes.endswith(folder.standing().measures.headline)
