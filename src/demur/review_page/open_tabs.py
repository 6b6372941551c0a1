"""Which browser tab holds which rows, and what each may undo. Only the answers outlive the process."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from demur.jobs.review_desk import ReviewDesk, RowCard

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
    note: str


@dataclass(frozen=True, kw_only=True)
class _Lease:
    tab: str
    until: float


class OpenTabs:
    """Safe to call from any thread. A call may be repeated, as the page does when it gets no reply."""

    def __init__(self, desk: ReviewDesk, *, clock: Callable[[], float] = time.monotonic) -> None:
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
            given = Given(position=position, row_name=card.name, answer=answer, note=note)
            if card.answer is None:
                self._desk.record(position, answer, who=who, note=note)
                self._given[tab].append(given)
            elif self.last(tab) != given:
                raise AnsweredElsewhere

    def undo(self, tab: str, position: int, *, who: str) -> RowCard:
        """Withdraw the tab's last answer, which must be for this row, and hand the row back to the tab."""
        with self._writing:
            card = self._desk.card(position)
            last = self.last(tab)
            if last is not None and last.position == position:
                if card.answer == last.answer:
                    self._hold(tab, position)  # first, or another tab could be dealt the row
                    self._desk.record(position, None, who=who, note=last.note)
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
