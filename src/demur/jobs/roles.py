"""The parts that a table's columns play."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from demur._core.cells.parsing import Reading
from demur._core.cells.vectors import grouped
from demur._core.errors import InputError, listed
from demur.audit.table_source import TableSource
from demur.jobs.job_options import Listener

IGNORED = "ignored"
_KINDS_IN_WORDS = {"number": "numbers", "category": "categories", "date": "dates", "text": "text", "empty": "empty"}
MOST_COLUMNS_NAMED = 30


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The columns that the options name. All others are features."""

    label: str | None
    ignore: Sequence[str] = ()
    id: str | None = None
    group: str | None = None
    by: str | None = None
    true_labels: str | None = None
    scores: Sequence[str] = ()
    prediction: str | None = None
    against: str | None = None
    abstained: str | None = None
    weight: str | None = None

    @property
    def named(self) -> dict[str, str]:
        """The single columns, by their option."""
        options = {
            "label": self.label,
            "prediction": self.prediction,
            "against": self.against,
            "abstained": self.abstained,
            "weight": self.weight,
            "id": self.id,
            "group": self.group,
            "by": self.by,
            "true-labels": self.true_labels,
        }
        return {option: name for option, name in options.items() if name is not None}

    def uses(self, table: TableSource, *, has_features: bool = True) -> dict[str, str]:
        """What becomes of each column: the option that names it, IGNORED, or its kind as a feature."""
        options: dict[str, str] = {}
        scores_option = "scores" if self.prediction is None else "score"
        for option, name in [*self.named.items(), *((scores_option, name) for name in self.scores)]:
            column = table.column(name)
            if column in options and {options[column], option} != {"group", "by"}:
                raise InputError(
                    f"The column {column!r} is given to two options, to --{options[column]} and to --{option}. "
                    "Choose one."
                )
            options[column] = option
        ignored = set(map(table.column, self.ignore) if has_features else table.readings)
        return {
            name: options.get(name, IGNORED if name in ignored else reading.kind)
            for name, reading in table.readings.items()
        }


def features_of(table: TableSource, uses: Mapping[str, str]) -> dict[str, Reading]:
    return {name: reading for name, reading in table.readings.items() if uses[name] == reading.kind}


def tell_readings(readings: Mapping[str, Reading], listener: Listener) -> None:
    """How each of these columns was read, in a sentence for each kind."""
    for kind, words in _KINDS_IN_WORDS.items():
        names = [name for name, reading in readings.items() if reading.kind == kind]
        if names:
            listener.note(f"Read as {words}: {listed(grouped(names), MOST_COLUMNS_NAMED)}")
