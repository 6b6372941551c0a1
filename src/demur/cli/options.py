"""The arguments and options that several commands share. A group of them is a dataclass that commands take whole."""

import csv
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_origin, get_type_hints

from typer import Argument, Option

from demur._core.errors import InputError

if TYPE_CHECKING:
    from demur.workspace.state import Focus

SEED = 0
CONFIDENCE = 0.95
CHECK_ROWS = 200

_FORMATS = "CSV, TSV, JSON, JSON Lines (gzipped too), xlsx, Parquet, .npy, .npz, HDF5 or ROOT."

Files = Annotated[list[Path], Argument(metavar="FILE", help=f"{_FORMATS} Several files make one table.")]
AuditFolder = Annotated[Path, Argument(metavar="DIR", help="The folder that `demur audit` wrote.")]
File = Annotated[Path, Argument(metavar="FILE", help=_FORMATS)]
IGNORE = Option("--ignore", metavar="COL", help="A column that is no feature, and is not shown. Repeatable.")
Weight = Annotated[str | None, Option("--weight", metavar="COL", help="The relative weight of each row.")]
ClassPrior = Annotated[
    list[str] | None,
    Option(
        "--class-prior",
        metavar="LABEL=SHARE",
        help="A class's true share where the model will be used. Or `estimate`, to take the shares from each file that "
        "it predicts, or `unlabelled`, for those of the rows without a trusted label.",
    ),
]
Positive = Annotated[
    str | None, Option("--positive", metavar="LABEL", help="The positive class, unless it is 1 or true.")
]
Confidence = Annotated[
    float, Option("--confidence", metavar="LEVEL", min=0.5, max=0.999, help="The level of intervals and bounds.")
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, max=2**31 - 1, help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option("--jobs", metavar="N", min=1, help="Threads to use.  [default: every core]")]
Scheduler = Annotated[
    str | None,
    Option(
        "--scheduler", metavar="ADDRESS", help="A Dask cluster for a folder of Parquet files.  [default: a local one]"
    ),
]
Encoding = Annotated[
    str | None, Option("--encoding", metavar="NAME", help="A text file's encoding, if demur reads it wrongly.")
]
Sheet = Annotated[
    str | None, Option("--sheet", metavar="NAME", help="The sheet, ROOT tree, HDF5 group or JSON key to read.")
]
Classes = Annotated[
    str | None, Option("--classes", metavar="A,B,C", help="The classes, in order. Any other value is then no label.")
]
Report = Annotated[Path | None, Option("--report", metavar="PATH", help="Where to write the HTML page.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The parts that a table's columns play. All columns that have none are features."""

    label: Annotated[
        str | None,
        Option("--label", metavar="COL", help="The column of given labels. Without it, several files are the classes."),
    ] = None
    tags: Annotated[
        list[str],
        Option("--tags", metavar="COL", help="A column with several tags a row, such as a|b. Or once for each tag."),
    ] = field(default_factory=list)
    separator: Annotated[
        str | None, Option("--separator", metavar="SIGN", help="What stands between the tags, if demur cannot tell.")
    ] = None
    classes: Classes = None
    votes: Annotated[
        list[str],
        Option(
            "--votes", metavar="COL", help="One annotator's labels, once for each. Or one column of lists of votes."
        ),
    ] = field(default_factory=list)
    tallies: Annotated[
        list[str],
        Option("--tally", metavar="COL", help="The number of votes for the class that it names. Once for each."),
    ] = field(default_factory=list)
    item: Annotated[
        str | None, Option("--item", metavar="COL", help="In a table with a line for each vote: what the vote is on.")
    ] = None
    annotator: Annotated[
        str | None,
        Option("--annotator", metavar="COL", help="With --item: who cast it, unless each file is one annotator's."),
    ] = None
    gold: Annotated[
        str | None, Option("--gold", metavar="COL", help="With votes: the known answers to some items, however chosen.")
    ] = None
    id: Annotated[
        str | None, Option("--id", metavar="COL", help="A column that names each row. It is not a feature.")
    ] = None
    ignore: Annotated[list[str], IGNORE] = field(default_factory=list)
    keep: Annotated[
        list[str],
        Option(
            "--keep", metavar="COL", help="A feature to keep, although it seems to give the label away. Repeatable."
        ),
    ] = field(default_factory=list)
    show: Annotated[
        list[str], Option("--show", metavar="COL", help="A column that is no feature, but is shown. Repeatable.")
    ] = field(default_factory=list)
    group: Annotated[
        str | None,
        Option("--group", metavar="COL", help="Rows that share this value, such as a patient, stay in one fold."),
    ] = None
    weight: Weight = None
    true_labels: Annotated[
        str | None,
        Option("--true-labels", metavar="COL", help="Checked labels of a random subset of rows, empty elsewhere."),
    ] = None

    # Only some commands have options for these, and fill them in.
    by: str | None = None
    stated_confidence: str | None = None
    scores: Sequence[str] = ()
    prediction: str | None = None
    against: str | None = None
    abstained: str | None = None
    tally: str | None = None  # shows each item's votes, once a table of them has a row for each item

    @property
    def named(self) -> list[tuple[str, str]]:
        """Each option that names a column, without its dashes, and that column. --ignore is not among them."""
        single = ["label", "prediction", "against", "abstained", "weight", "id", "group", "by", "true_labels"]
        single += ["item", "annotator", "gold", "tally", "stated_confidence"]
        return [
            *((role.replace("_", "-"), name) for role in single if (name := getattr(self, role)) is not None),
            *(("scores" if self.prediction is None else "score", name) for name in self.scores),
            *(("votes", name) for name in (*self.votes, *self.tallies)),
            *(("tags", name) for name in self.tags),
            *(("show", name) for name in self.show),
        ]

    @property
    def columns(self) -> list[str]:
        return [name for _, name in self.named]

    @property
    def class_names(self) -> list[str] | None:
        """Those of --classes, in the order given."""
        return names_in(self.classes)

    @property
    def has_votes(self) -> bool:
        return bool(self.votes or self.tallies) or self.item is not None or self.annotator is not None

    @property
    def has_own_scores(self) -> bool:
        """Whether scores stand in for the features. Those of a model that is being measured do not."""
        return bool(self.scores) and self.prediction is None

    def check_tags(self, others: Mapping[str, object]) -> None:
        """Refuse options that do not go with tags. `others` has the values of a command's own such options."""
        if self.separator is not None and (len(self.tags) != 1 or not self.separator):
            raise InputError("--separator is the sign between the tags in one column of --tags, such as '|'.")
        own = {"--label": self.label, "--votes": self.votes, "--tally": self.tallies, "--item": self.item}
        own |= {"--annotator": self.annotator, "--gold": self.gold, "--weight": self.weight}
        for option in given({**own, "--true-labels": self.true_labels, **others}) if self.tags else ():
            raise InputError(f"{option} is for one label a row, and does not go with --tags. Leave it out.")
        if self.classes is not None and len(self.tags) > 1:
            raise InputError("The columns of --tags name the tags. Leave out --classes.")

    def check_votes(self, others: Mapping[str, object]) -> None:
        """Refuse options that do not go with votes. `others` has the values of a command's own such options."""
        if not self.has_votes:
            return
        form, *more = given(
            {
                "--votes": self.votes,
                "--tally": self.tallies,
                "--item": self.item is not None or self.annotator is not None,
            }
        )
        if more:
            raise InputError(f"{form} and {more[0]} are for different layouts of votes. Choose one.")
        if form != "--item" and self.label:
            raise InputError(
                f"With {form}, the label is made from the votes. Give {self.label!r} to {form} if it holds more of "
                "them, and otherwise to --ignore."
            )
        if form == "--item" and not (self.item and self.label):
            raise InputError("A table with a line for each vote needs both --item and --label, which is the vote.")
        weights_labels = self.weight and self.prediction is None  # in an evaluation it weights the measures
        unfit = given({"--weight": weights_labels, "--id": self.item and self.id, **others})
        if unfit:
            raise InputError(f"{unfit[0]} does not go with {form}. Leave it out.")


@dataclass(frozen=True, kw_only=True)
class Assumptions:
    """What a user knows of the mistakes beforehand."""

    trusted: Annotated[
        list[str],
        Option(
            "--trusted", metavar="LABEL", help="A given label that is always right, as with positives only. Repeatable."
        ),
    ] = field(default_factory=list)
    random_mistakes: Annotated[
        bool | None,
        Option(
            "--random-mistakes/--no-random-mistakes",
            show_default=False,
            help="You know that mistakes strike at random within each class. Without it or a check, figures stay "
            "on the given labels.  "
            "[default: only with --trusted or one file for each class]",
        ),
    ] = None

    @property
    def not_for_votes(self) -> dict[str, object]:
        return {"--trusted": self.trusted, "--random-mistakes": self.random_mistakes}


@dataclass(frozen=True, kw_only=True)
class NoiseOptions(Assumptions):
    """For a command that need not estimate the noise itself."""

    flip_rate: Annotated[
        list[str], Option("--flip-rate", metavar="LABEL=RATE", help="A known flip rate, once for each class.")
    ] = field(default_factory=list)
    audit: Annotated[
        Path | None, Option("--audit", metavar="DIR", help="Take the noise, and every answer so far, from this audit.")
    ] = None

    @property
    def not_for_votes(self) -> dict[str, object]:
        return {"--flip-rate": self.flip_rate, **super().not_for_votes}

    def check(self, *, sources: Mapping[str, object], for_estimating: Mapping[str, object]) -> None:
        """The arguments have a command's own options that supply the noise, and those that help to estimate it."""
        supplying = given({"--flip-rate": self.flip_rate, "--audit": self.audit, **sources})
        idle = given({"--trusted": self.trusted, **for_estimating})
        if len(supplying) > 1:
            raise InputError(f"{' and '.join(supplying)} each say where the noise comes from. Choose one.")
        if supplying and idle:
            raise InputError(f"{idle[0]} is for estimating the noise, which {supplying[0]} settles. Leave one out.")
        if self.flip_rate and self.random_mistakes is False:
            raise InputError("--flip-rate takes mistakes to be random. Leave out --no-random-mistakes.")


@dataclass(frozen=True, kw_only=True)
class EmbedOptions:
    embed: Annotated[
        bool, Option("--embed", help="Read texts and pictures with pretrained models, which are downloaded once.")
    ] = False
    embed_model: Annotated[
        list[str] | None,
        Option(
            "--embed-model", metavar="NAME", help="The pretrained model: a name on the Hugging Face Hub, or a folder."
        ),
    ] = None

    @property
    def argument(self) -> bool | list[bool | str] | None:
        """The two options as `embed=`, which is None without either."""
        return [*self.embed_model, self.embed] if self.embed_model else self.embed or None


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    confidence: Confidence = CONFIDENCE
    seed: Seed = SEED
    jobs: Jobs = None

    @property
    def arguments(self) -> dict[str, Any]:
        """By the library's names."""
        return {"confidence": self.confidence, "random_state": self.seed, "n_jobs": self.jobs}


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read a file, where demur cannot tell."""

    columns: Annotated[
        str | None, Option("--columns", metavar="A,B,C", help="Names for all the columns of a file that has no header.")
    ] = None
    encoding: Encoding = None
    sheet: Sheet = None

    @property
    def arguments(self) -> dict[str, Any]:
        """As the readers take them."""
        return {"columns": names_in(self.columns), "encoding": self.encoding, "sheet": self.sheet}

    def check_unused_for(self, folder: Path) -> None:
        if self.columns is not None:
            raise InputError(f"The Parquet files in {folder} name their own columns. Leave out --columns.")


@dataclass(frozen=True, kw_only=True)
class FocusOptions:
    """Which true shares to show."""

    by: Annotated[
        str | None,
        Option(
            "--by", metavar="COL", help="Measure and rank the segments in this column: systems, sources or batches."
        ),
    ] = None
    positive: Annotated[
        str | None,
        Option(
            "--positive",
            metavar="LABEL",
            help="The class whose true share leads.  [default: the mean grade, the second of two, or the commonest]",
        ),
    ] = None
    width: Annotated[
        float | None,
        Option(
            "--width",
            metavar="WIDTH",
            help="Say how many more looks would make the intervals this narrow.  [default: 0.1]",
        ),
    ] = None

    def over(self, stored: "Focus", columns: list[str], classes: list[str]) -> "Focus":
        """What is stored, with those that were given in its place."""
        from demur._core.cells.spellings import find_columns, match_label
        from demur.workspace.state import Focus

        if self.width is not None and not 0 < self.width < math.inf:
            raise InputError(f"--width must be above 0, such as 0.1 for ten points, not {self.width:g}.")
        return Focus(
            by=stored.by if self.by is None else find_columns([self.by], columns)[self.by],
            positive=stored.positive
            if self.positive is None
            else match_label(self.positive, classes, source="--positive"),
            width=self.width or stored.width,
        )


def names_in(option: str | None) -> list[str] | None:
    """The names in an option such as A,B,C.

    >>> names_in('label, "size, in cm"')
    ['label', 'size, in cm']
    """
    if option is None:
        return None
    return [name.strip() for name in next(csv.reader([" ".join(option.splitlines())], skipinitialspace=True))]


def given(options: Mapping[str, object]) -> list[str]:
    """Those of these options that have a value."""
    return [option for option, value in options.items() if value]


def with_groups_spread(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it, with a parameter for each option of each of its groups."""
    hints = get_type_hints(command, include_extras=True)
    groups = {name: _options_of(hint) for name, hint in hints.items() if is_dataclass(hint)}

    @wraps(command)
    def gathered(**values: Any) -> None:
        for name, options in groups.items():
            own = {option.name: values.pop(option.name) for option in options}
            values[name] = hints[name](**{key: value for key, value in own.items() if value is not None})
        command(**values)

    parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        parameters += groups.get(name, [parameter.replace(annotation=hints[name])])
    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return gathered


def _options_of(group: Any) -> list[inspect.Parameter]:
    hints = get_type_hints(group, include_extras=True)
    return [
        inspect.Parameter(
            one.name, inspect.Parameter.KEYWORD_ONLY, default=getattr(group, one.name, None), annotation=hints[one.name]
        )
        for one in fields(group)
        if get_origin(hints[one.name]) is Annotated
    ]
