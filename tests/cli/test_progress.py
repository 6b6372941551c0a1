import io
import logging

import pytest
from rich.console import Console

import demur
from demur._core.progress import SHARE_DONE, Progress
from demur.cli.console import ProgressDisplay
from demur.datasets import make_noisy_classification


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    return now


def shown(display, clock, caplog):
    """Four units of work that take six seconds each, of which three are done."""
    caplog.set_level(logging.DEBUG, "demur")
    progress = Progress("Scoring [red]", 4)
    display.emit(caplog.records[-1])
    for _ in range(3):
        clock[0] += 6
        progress.advance()
        display.emit(caplog.records[-1])


def test_a_pipe_gets_a_line_now_and_then_with_the_time_left(clock, caplog, capsys):
    shown(ProgressDisplay(Console(file=io.StringIO())), clock, caplog)
    assert capsys.readouterr().err == "Scoring [red]: 50% done, about 12 s left ...\n"


def test_a_terminal_gets_a_bar_with_the_time_left(clock, caplog, capsys):
    console = Console(file=io.StringIO(), force_terminal=True, force_interactive=True, width=120, _environ={})
    display = ProgressDisplay(console)
    with display.bar:
        shown(display, clock, caplog)
    assert all(part in console.file.getvalue() for part in ("Scoring [red]", "75%", "about 6 s left"))
    assert not capsys.readouterr().err


def test_training_reports_shares_that_rise_to_one(caplog):
    X, given, _ = make_noisy_classification(600, random_state=0)
    with caplog.at_level(logging.DEBUG, "demur"):
        demur.estimate_noise(X, given, cv=2, random_state=0)
    records = [record for record in caplog.records if record.getMessage() == "Training"]
    shares = [getattr(record, SHARE_DONE) for record in records if hasattr(record, SHARE_DONE)]
    assert (shares[0], shares[-1]) == (0, 1)
    assert shares == sorted(shares)
