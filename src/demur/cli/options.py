"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SEED = 0
CHECK_ROWS = 200

_FORMATS = "CSV, TSV, JSON, JSON Lines (gzipped too), xlsx, Parquet, .npy, .npz, HDF5 or ROOT."

Files = Annotated[
    list[Path],
    Argument(metavar="FILE", help=f"{_FORMATS} Several files make one table."),
]
File = Annotated[Path, Argument(metavar="FILE", help=_FORMATS)]
Label = Annotated[
    str | None, Option("--label", metavar="COL", help="The column of given labels. Without it, each file is one class.")
]
Votes = Annotated[
    list[str] | None,
    Option("--votes", metavar="COL", help="One annotator's labels, with gaps. Once for each, in place of --label."),
]
Item = Annotated[
    str | None, Option("--item", metavar="COL", help="In a table with a line for each vote: what the vote is on.")
]
Annotator = Annotated[
    str | None, Option("--annotator", metavar="COL", help="With --item: who cast it. --label is then the vote.")
]
Ignore = Annotated[
    list[str] | None, Option("--ignore", metavar="COL", help="A column that is no feature, such as an ID. Repeatable.")
]
Group = Annotated[
    str | None,
    Option("--group", metavar="COL", help="Rows that share this value, such as a patient, stay in one fold."),
]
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
Trusted = Annotated[
    list[str] | None,
    Option(
        "--trusted", metavar="LABEL", help="A given label that is always right, as with positives only. Repeatable."
    ),
]
RandomMistakes = Annotated[
    bool | None,
    Option(
        "--random-mistakes/--no-random-mistakes",
        show_default=False,
        help="You know that mistakes strike at random within each class. Changes wording, never a number.  "
        "[default: only with --trusted or one file for each class]",
    ),
]
TrueLabels = Annotated[
    str | None,
    Option("--true-labels", metavar="COL", help="Checked labels of a random subset of rows, empty elsewhere."),
]
FlipRate = Annotated[
    list[str] | None, Option("--flip-rate", metavar="LABEL=RATE", help="A known flip rate, once for each class.")
]
Audit = Annotated[
    Path | None, Option("--audit", metavar="DIR", help="Take the noise, and any spot check, from this audit.")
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
Columns = Annotated[
    str | None, Option("--columns", metavar="A,B,C", help="Names for all the columns of a file that has no header.")
]
Encoding = Annotated[
    str | None, Option("--encoding", metavar="NAME", help="A text file's encoding, if demur reads it wrongly.")
]
Sheet = Annotated[
    str | None, Option("--sheet", metavar="NAME", help="The sheet, ROOT tree, HDF5 group or JSON key to read.")
]
Report = Annotated[Path | None, Option("--report", metavar="PATH", help="Where to write the HTML page.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Embed = Annotated[
    bool, Option("--embed", help="Read texts and pictures with pretrained models, which are downloaded once.")
]
EmbedModel = Annotated[
    list[str] | None,
    Option("--embed-model", metavar="NAME", help="The pretrained model: a name on the Hugging Face Hub, or a folder."),
]


def embed_argument(defaults: bool, names: list[str] | None) -> bool | list[bool | str] | None:
    """The two options as `embed=`."""
    return [*names, defaults] if names else defaults or None
