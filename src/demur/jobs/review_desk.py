"""What the review page needs of an audit folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, kw_only=True)
class RowCard:
    """A row as a checker may see it. One that was drawn to measure shows neither its given label nor a guess."""

    position: int
    name: str  # such as "Row 12 of a.csv"
    cells: Sequence[tuple[str, str]]  # each column's name and text
    pictures: Sequence[tuple[str, str]] = ()  # the name of each column of pictures, and this row's path
    measures: bool
    given_label: str | None
    guess: str | None
    answer: str | None
    note: str


@dataclass(frozen=True, kw_only=True)
class Share:
    value: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The shares are as of the last refit, and None until enough rows have been drawn to measure them."""

    answered: int
    budget: int
    corrected: int  # answers that differ from the given label
    relabelled: int  # unchecked rows that the model has changed
    given_wrong: Share | None
    still_wrong: Share | None
    worth_continuing: bool
    advice: str  # a sentence on whether further looks pay


class ReviewDesk(Protocol):
    """`refit`, `ask` and `write_results` may take seconds, and must be called by one thread at a time.

    The other members are quick, and safe to call from any thread meanwhile. They see what other processes have
    recorded in the folder.
    """

    @property
    def title(self) -> str:
        """Names the table."""

    @property
    def classes(self) -> Sequence[str]: ...

    def waiting(self) -> list[int]:
        """The positions of the rows that were asked about and have no answer, in the order to show them."""

    def card(self, position: int) -> RowCard:
        """Raises InputError for a row that was never asked about."""

    def record(self, position: int, answer: str | None, *, who: str, note: str) -> None:
        """Returns once the answer is on disk. It is a class, "?" or "other"; None withdraws an earlier one."""

    def progress(self) -> Progress: ...

    def refit(self) -> None:
        """Learn from all the answers so far."""

    def ask(self, count: int) -> int:
        """Add up to so many rows to those waiting, chosen by the last refit. Returns how many there were."""

    def write_results(self) -> None:
        """Bring the folder's report, summary and rows up to date."""
