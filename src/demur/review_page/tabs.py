"""Which browser tab holds which rows, and the one thread that refits and asks for more before they run out."""

import math
import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from demur._core.errors import InputError
from demur.review_page.desk import Desk

ROWS_IN_HAND = 4  # the row on the screen, and those that are fetched ahead
# A tab that closes gives its rows back at once. One that crashes loses them after this long, which is more than the
# minute that a browser may let pass between the calls of a tab in the background.
LEASE_SECONDS = 90

# A row is chosen at most about two rounds before it is seen, so the choice rests on nearly all the answers.
ROUND = 10  # rows asked about at once, and answers between refits
LEAST_RESERVE = 8  # of rows that no tab holds
MOST_RESERVE = 100

_ROWS_A_SECOND = 2  # of a quick checker. The reserve grows to last such a one through a refit.
_PAUSE_SECONDS = 0.5  # between looks at the folder, to which other processes add answers too
_RETRY_SECONDS = 15  # after a failure


class _Lease(NamedTuple):
    checker: str
    rows: Sequence[int]
    until: float


class OpenTabs:
    """Safe to call from any thread."""

    def __init__(self, *, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._leases: dict[str, _Lease] = {}  # by tab
        self._lock = threading.RLock()

    def deal(self, tab: str, checker: str, *, held: Sequence[int], waiting: Collection[int]) -> list[int]:
        """The tab's rows: those of `held` that may still be its own, and then the first that are free."""
        with self._lock:
            self.leave(tab)
            free = self.free(waiting)
            hand = list(dict.fromkeys([*(row for row in held if row in free), *free]))[:ROWS_IN_HAND]
            self._leases[tab] = _Lease(checker, hand, self._clock() + LEASE_SECONDS)
            return hand

    def hold(self, tab: str, position: int) -> None:
        with self._lock:
            if lease := self._leases.get(tab):
                self._leases[tab] = lease._replace(rows=[position, *lease.rows])

    def leave(self, tab: str) -> None:
        with self._lock:
            self._leases.pop(tab, None)

    def free(self, waiting: Collection[int]) -> list[int]:
        """Those that no tab holds."""
        held = {row for lease in self._running() for row in lease.rows}
        return [row for row in waiting if row not in held]

    def checkers(self) -> set[str]:
        """Those who have a tab open."""
        return {lease.checker for lease in self._running()}

    def _running(self) -> list[_Lease]:
        with self._lock:
            return [lease for lease in self._leases.values() if lease.until > self._clock()]


def reason_of(error: Exception) -> str:
    """A failure, in a sentence for the page or the terminal."""
    if isinstance(error, InputError):
        return str(error)
    return f"{type(error).__name__}: {error}".rstrip(": .") + "."


class Refitter:
    """Its attributes are for any thread to read."""

    def __init__(self, desk: Desk, tabs: OpenTabs) -> None:
        self._desk = desk
        self._tabs = tabs
        self._thread = threading.Thread(target=self._run, name="refitter", daemon=True)
        self._stopping = threading.Event()
        self._past_budget = threading.Event()
        self._asked_at: dict[str, float] = {}  # by checker
        self._reserve = LEAST_RESERVE
        self.refitting = False
        self.exhausted: dict[str, bool] = {}  # by checker, whether no row is left to ask them about
        self.failure: str | None = None

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Returns once any refit has ended."""
        self._stopping.set()
        self._thread.join()

    def go_past_budget(self) -> None:
        """Until this is called, no more rows are asked about than the budget has room for."""
        self._past_budget.set()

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
        new_entries = now.entries - self._desk.fitted.entries
        if new_entries >= ROUND or new_entries == 0:
            return new_entries > 0
        is_at_budget = now.answered == now.budget or self._desk.fitted.answered < now.budget <= now.answered
        return is_at_budget or not all(map(self._desk.waiting, self._tabs.checkers()))

    def _refit(self) -> None:
        self.refitting = True
        try:
            start = time.monotonic()
            self._desk.refit()
            answerable = math.ceil((time.monotonic() - start) * _ROWS_A_SECOND)
            self._reserve = min(max(answerable, LEAST_RESERVE), MOST_RESERVE)
        finally:
            self.refitting = False

    def _top_up(self) -> None:
        """The checkers take turns, since a round has second looks only at what the others have answered."""
        for checker in sorted(self._tabs.checkers(), key=lambda name: self._asked_at.get(name, 0)):
            waiting = self._desk.waiting(checker)
            lacking = self._reserve - len(self._tabs.free(waiting))
            count = max(ROUND, lacking)
            if not self._past_budget.is_set():
                now = self._desk.progress()
                count = min(count, now.budget - now.answered - len(waiting))
            if lacking > 0 and count > 0:
                self.exhausted[checker] = self._desk.ask(count, checker) == 0
                self._asked_at[checker] = time.monotonic()
