"""The parts that a table's columns play."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from demur._core.cells.parsing import Reading
from demur._core.cells.vectors import grouped
from demur._core.errors import InputError, listed
from demur.audit.table_source import TableSource
from demur.jobs.job_options import Listener

IGNORED = "ignored"
VOTES = "votes"
TALLY = "tally"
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
    votes: Sequence[str] = ()  # a column for each annotator
    item: str | None = None  # with `annotator`, of a table that has a line for each vote
    annotator: str | None = None
    tally: str | None = None  # the column that shows each item's votes, once such a table has a row for each item

    @property
    def has_votes(self) -> bool:
        return bool(self.votes) or self.item is not None or self.annotator is not None

    def check_votes(self, others: Mapping[str, object]) -> None:
        """Refuse options that do not go with votes. `others` has the values of a job's own such options."""
        if not self.has_votes:
            return
        if self.votes and (self.item or self.annotator):
            raise InputError(
                "--votes is for a column for each annotator, and --item for a line for each vote. Choose one."
            )
        if self.votes and self.label:
            raise InputError(
                f"With --votes, the label is made from the votes. Give {self.label!r} to --votes if it is one more "
                "annotator, and otherwise to --ignore."
            )
        if len(self.votes) == 1:
            raise InputError("Give --votes once for each annotator's column. For a single column, use --label.")
        if not self.votes and not (self.item and self.annotator and self.label):
            raise InputError("A table with a line for each vote needs all of --item, --annotator and --label.")
        weights_labels = self.weight and self.prediction is None  # in an evaluation it weights the measures
        unfit = {"--by": self.by, "--weight": weights_labels, "--id": self.item and self.id, **others}
        for option in (option for option, value in unfit.items() if value):
            raise InputError(f"{option} does not go with {'--votes' if self.votes else '--item'}. Leave it out.")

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
            "item": self.item,
            "annotator": self.annotator,
            TALLY: self.tally,
        }
        return {option: name for option, name in options.items() if name is not None}

    def uses(self, table: TableSource, *, has_features: bool = True) -> dict[str, str]:
        """What becomes of each column: the option that names it, IGNORED, or its kind as a feature."""
        options: dict[str, str] = {}
        scores_option = "scores" if self.prediction is None else "score"
        repeated = [*((scores_option, name) for name in self.scores), *((VOTES, name) for name in self.votes)]
        for option, name in [*self.named.items(), *repeated]:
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
