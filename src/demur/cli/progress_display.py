"""The log records of a job as a live bar with the time left, or away from a terminal as a line now and then."""

import logging
import time
from collections.abc import Callable

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)

from demur._core.progress import SHARE_DONE

_SECONDS_BETWEEN_LINES = 10
_SECONDS_BEFORE_A_FORECAST = 1
_SECONDS_IN_A_MINUTE = 60
_LONGEST_IN_SECONDS = 100


def time_left(seconds_spent: float, share_done: float) -> str:
    """If the rest goes at the same pace. It is empty where that says nothing yet.

    >>> time_left(30, 0.6), time_left(120, 0.25), time_left(30, 0)
    ('about 20 s left', 'about 6 min left', '')
    """
    if not 0 < share_done < 1 or seconds_spent < _SECONDS_BEFORE_A_FORECAST:
        return ""
    seconds = seconds_spent * (1 - share_done) / share_done
    if seconds < _LONGEST_IN_SECONDS:
        return f"about {max(seconds, 1):.0f} s left"
    return f"about {seconds / _SECONDS_IN_A_MINUTE:.0f} min left"


class ProgressDisplay(logging.Handler):
    """An INFO record names a step. A DEBUG record says how much of some work is done."""

    def __init__(self, console: Console, *, plain: Callable[[str], str], tell: Callable[[str], None]) -> None:
        super().__init__(logging.DEBUG)
        self._is_live = console.is_interactive
        self._plain = plain
        self._tell = tell
        self._work_started = self._last_line = time.monotonic()
        self._bar = Progress(
            SpinnerColumn("line"),
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[left]}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("Starting", total=None, left="")

    def start(self) -> None:
        if self._is_live:
            self._bar.start()

    def stop(self) -> None:
        if self._is_live:
            self._bar.stop()

    def emit(self, record: logging.LogRecord) -> None:
        share = getattr(record, SHARE_DONE, None)
        if share is not None:
            self._show_share(record.getMessage(), share)
        elif record.levelno >= logging.INFO:
            self._show_step(record.getMessage())

    def _show_step(self, step: str) -> None:
        if self._is_live:
            self._restart(step, total=None)
        else:
            self._line(f"{step} ...")

    def _show_share(self, work: str, share: float) -> None:
        now = time.monotonic()
        if share == 0:
            self._work_started = now
        left = time_left(now - self._work_started, share)
        if self._is_live and share in (0, 1):  # between two pieces of work, the bar pulses
            self._restart(work, total=1 if share == 0 else None)
        elif self._is_live:
            self._bar.update(self._task, description=self._plain(work), total=1, completed=share, left=left)
        elif left and now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._line(f"{work}: {share:.0%} done, {left} ...")

    def _restart(self, description: str, *, total: float | None) -> None:
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(self._plain(description), total=total, left="")

    def _line(self, text: str) -> None:
        self._last_line = time.monotonic()
        self._tell(text)
