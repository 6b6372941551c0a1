"""The one thread that does the slow work: it refits, and asks about more rows before those waiting run out."""

import math
import threading
import time
from dataclasses import replace

from demur._core.errors import InputError
from demur.jobs.review_desk import Progress, ReviewDesk
from demur.review_page.open_tabs import OpenTabs

# A row is chosen at most about two rounds before it is seen, so the choice rests on nearly all the answers.
ROUND = 10  # rows asked about at once, and answers between refits
LEAST_RESERVE = 8  # of rows that no tab holds
MOST_RESERVE = 100

_ROWS_A_SECOND = 2  # of a quick checker. The reserve grows to last such a one through a refit.
_PAUSE_SECONDS = 0.5  # between looks at the folder, to which other processes add answers too
_RETRY_SECONDS = 15  # after a failure


def reason_of(error: Exception) -> str:
    """A failure, in a sentence for the page or the terminal."""
    if isinstance(error, InputError):
        return str(error)
    return f"{type(error).__name__}: {error}".rstrip(": .") + "."


class Refitter:
    """Its attributes are for any thread to read."""

    def __init__(self, desk: ReviewDesk, tabs: OpenTabs) -> None:
        self._desk = desk
        self._tabs = tabs
        self._thread = threading.Thread(target=self._run, name="refitter", daemon=True)
        self._stopping = threading.Event()
        self._past_budget = threading.Event()
        self._changed = threading.Event()
        self._reserve = LEAST_RESERVE
        self.fitted: Progress = desk.progress()  # as of the last refit
        self.refitting = False
        self.exhausted = False  # there is no row left to ask about
        self.failure: str | None = None

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Returns once any refit has ended."""
        self._stopping.set()
        self._thread.join()

    def note_change(self) -> None:
        """An answer was withdrawn, which the count of answers alone may not show."""
        self._changed.set()

    def go_past_budget(self) -> None:
        """Until this is called, no more rows are asked about than the budget has room for."""
        self._past_budget.set()

    def progress(self) -> Progress:
        """The count of corrections is held back, since it would tell what the hidden label of the last row was."""
        return replace(self._desk.progress(), corrected=self.fitted.corrected)

    def step(self) -> None:
        """Do whatever is due. A failure is kept for the page to show, until a step succeeds."""
        try:
            self._top_up()  # first, so that the checker does not wait for the refit
            if self._refit_is_due():
                self._refit()
                self._top_up()
        except Exception as error:
            self.failure = reason_of(error)
        else:
            self.failure = None

    def _run(self) -> None:
        while not self._stopping.is_set():
            self.step()
            self._stopping.wait(_RETRY_SECONDS if self.failure else _PAUSE_SECONDS)

    def _refit_is_due(self) -> bool:
        now = self._desk.progress()
        new_answers = abs(now.answered - self.fitted.answered)
        is_at_an_end = now.answered == now.budget or self.fitted.answered < now.budget <= now.answered
        if is_at_an_end or not self._desk.waiting():
            return new_answers > 0 or self._changed.is_set()
        return new_answers >= ROUND

    def _refit(self) -> None:
        self.refitting = True
        try:
            self._changed.clear()
            answered = self._desk.progress().answered  # those that come during the refit count toward the next
            start = time.monotonic()
            self._desk.refit()
            answerable = math.ceil((time.monotonic() - start) * _ROWS_A_SECOND)
            self._reserve = min(max(answerable, LEAST_RESERVE), MOST_RESERVE)
            self.fitted = replace(self._desk.progress(), answered=answered)
        finally:
            self.refitting = False

    def _top_up(self) -> None:
        waiting = self._desk.waiting()
        lacking = self._reserve - self._tabs.count_free(waiting)
        if lacking <= 0:
            return
        count = max(ROUND, lacking)
        if not self._past_budget.is_set():
            now = self._desk.progress()
            count = min(count, now.budget - now.answered - len(waiting))
        if count > 0:
            self.exhausted = self._desk.ask(count) == 0
