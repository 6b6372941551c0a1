"""Which browser tab holds which rows, and the one thread that refits and asks for more before they run out."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from demur._core.errors import InputError
from demur.review_page.desk import Desk, RowCard

ROWS_IN_HAND = 4  # the row on the screen, and those that are fetched ahead
# A tab that closes gives its rows back at once. One that crashes loses them after this long, which is more than the
# minute that a browser may let pass between the calls of a tab in the background.
LEASE_SECONDS = 90


class AnsweredElsewhere(Exception):
    """The row's answer comes from another tab or from the check sheet, so this tab must leave it alone."""


@dataclass(frozen=True, kw_only=True)
class Given:
    """An answer that a tab gave."""

    position: int
    row_name: str
    answer: str
    who: str
    note: str


@dataclass(frozen=True, kw_only=True)
class _Lease:
    tab: str
    until: float


class OpenTabs:
    """Safe to call from any thread. A call may be repeated, as the page does when it gets no reply."""

    def __init__(self, desk: Desk, *, clock: Callable[[], float] = time.monotonic) -> None:
        self._desk = desk
        self._clock = clock
        self._leases: dict[int, _Lease] = {}
        self._given: defaultdict[str, list[Given]] = defaultdict(list)
        self._leasing = threading.Lock()  # never held while the desk works
        self._writing = threading.Lock()  # makes one step of looking at a row's answer and changing it

    def deal(self, tab: str, *, held: Sequence[int], waiting: Sequence[int]) -> list[int]:
        """The tab's rows: those of `held` that may still be its own, and then the first that are free."""
        with self._leasing:
            now = self._clock()
            self._leases = {row: lease for row, lease in self._leases.items() if lease.tab != tab and lease.until > now}
            free = [row for row in waiting if row not in self._leases]
            kept = [row for row in held if row in free]
            hand = list(dict.fromkeys(kept + free))[:ROWS_IN_HAND]
            for row in hand:
                self._leases[row] = _Lease(tab=tab, until=now + LEASE_SECONDS)
            return hand

    def count_free(self, waiting: Sequence[int]) -> int:
        """How many of the rows no tab holds."""
        with self._leasing:
            now = self._clock()
            held = {row for row, lease in self._leases.items() if lease.until > now}
        return len(set(waiting) - held)

    def leave(self, tab: str) -> None:
        self.deal(tab, held=[], waiting=[])

    def answer(self, tab: str, position: int, answer: str, *, who: str, note: str) -> None:
        with self._writing:
            card = self._desk.card(position)
            given = Given(position=position, row_name=card.name, answer=answer, who=who, note=note)
            if card.answer is None:
                self._desk.record(position, answer, who=who, note=note)
                self._given[tab].append(given)
            elif self.last(tab) != given:
                raise AnsweredElsewhere

    def undo(self, tab: str, position: int) -> RowCard:
        """Withdraw the tab's last answer, which must be for this row, and hand the row back to the tab."""
        with self._writing:
            card = self._desk.card(position)
            last = self.last(tab)
            if last is not None and last.position == position:
                if card.answer == last.answer:
                    self._hold(tab, position)  # first, or another tab could be dealt the row
                    self._desk.record(position, None, who=last.who, note=last.note)
                    card = self._desk.card(position)
                self._given[tab].pop()
            if card.answer is not None:
                raise AnsweredElsewhere
            return card

    def last(self, tab: str) -> Given | None:
        """The answer that an undo would withdraw."""
        latest = self._given.get(tab, [])[-1:]
        return latest[0] if latest else None

    def _hold(self, tab: str, position: int) -> None:
        with self._leasing:
            self._leases[position] = _Lease(tab=tab, until=self._clock() + LEASE_SECONDS)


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

    def __init__(self, desk: Desk, tabs: OpenTabs) -> None:
        self._desk = desk
        self._tabs = tabs
        self._thread = threading.Thread(target=self._run, name="refitter", daemon=True)
        self._stopping = threading.Event()
        self._past_budget = threading.Event()
        self._changed = threading.Event()
        self._reserve = LEAST_RESERVE
        self.fitted = desk.progress()  # as of the last refit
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
