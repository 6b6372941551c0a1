"""`demur review` in a process of its own, on a real audit folder."""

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

from demur.review_page.server import listen
from demur.workspace.log import AnswerLog

FOLDER = Path("t-audit")


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    place = tmp_path_factory.mktemp("audited")
    table(400).drop(columns="truth").to_csv(place / "t.csv", index=False)
    options = ["--label", "label", "--scores", "p", "--ignore", "id", "--check", 20]
    run("audit", place / "t.csv", *options, "--out", place / FOLDER)
    return place


@pytest.fixture
def start(audited, tmp_path, monkeypatch):
    """Starts the command on a copy of the audit, and gives its process and address."""
    shutil.copytree(audited, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:

        def started(*options):
            command = [sys.executable, "-m", "demur", "review", FOLDER, "--no-browser", *map(str, options)]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8")
            stack.enter_context(process)
            stack.callback(process.kill)
            address = next((line.strip() for line in process.stdout if "http://" in line), None)
            assert address, process.stderr.read()
            return process, address

        yield started


def saved():
    return AnswerLog(FOLDER).read().answers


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
def test_answers_survive_a_kill_and_the_page_says_that_the_server_is_gone(start, tabs):
    process, address = start()
    page = opened(tabs, address)
    answers = {answer(page, "2"): "schön", answer(page, "?"): "?"}
    process.kill()
    process.wait()
    assert saved() == answers
    unsaved = shown(page)
    page.keyboard.press("1")
    expect(page.locator("#connection")).to_contain_text("Your answer “fine”")

    process, new_address = start("--port", urlsplit(address).port)
    expect(page.locator("#connection")).to_contain_text("started again")
    page = opened(tabs, new_address)
    assert (shown(page), saved()) == (unsaved, answers)
    expect(page.locator("#count")).to_contain_text("2 of")
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0


@pytest.mark.slow
def test_two_tabs_a_closed_tab_and_a_verify_lose_nothing_and_ctrl_c_writes_the_results(start, tabs):
    report = (FOLDER / "report.html").read_bytes()
    process, address = start("--budget", 40, "--checker", "ana")
    first = opened(tabs, address)
    answers = {answer(first, "!"): "other"}
    second = opened(tabs, address)
    with ThreadPoolExecutor(1) as pool:
        shown(second)
        verify = pool.submit(run, "verify", FOLDER)
        for _ in range(5):
            answers[answer(first, "1")] = "fine"
            undone = answer(second, "2")
            answers[undone] = "schön"
        verify.result()
    assert len(answers) == 11
    answers[answer(first, "?")] = "?"
    answer(second, "ArrowLeft")
    del answers[undone]
    assert (shown(second), saved()) == (undone, answers)
    expect(first.locator("#as-of")).to_contain_text("as of")
    expect(first.locator("#failure")).to_be_hidden()

    second.goto("about:blank")
    assert shown(opened(tabs, address)) == undone

    process.send_signal(signal.SIGINT)
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert "Rows checked: 11, of 40 planned." in output
    assert output.endswith("demur apply t-audit --out FILE\n")
    assert urlsplit(address).path.strip("/") not in errors
    assert (FOLDER / "report.html").read_bytes() != report
    assert {entry.checker for entry in AnswerLog(FOLDER).read().entries} == {"ana"}
    assert saved() == answers
