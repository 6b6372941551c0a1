"""An evaluation or a comparison in plain words, the same in the terminal and in notebooks."""

import textwrap
from typing import TYPE_CHECKING

import pandas as pd

from demur._core.errors import listed

if TYPE_CHECKING:
    from demur.metrics.results import Judged, Measure

_MOST_CLASSES_SHOWN = 12
_AT_RANDOM = (
    "assumes that mistakes strike at random within each class. If they fall on hard items, or the model has learned "
    "them, only a spot check of these rows can tell."
)
FOOTINGS = {
    "given-labels": "This takes the labels as true: nothing is corrected.",
    "known-rates": f"This takes the stated flip rates as exact, and {_AT_RANDOM}",
    "labels": f"This rests on flip rates estimated from the labels alone, and {_AT_RANDOM}",
    "checked-rates": (
        "This rests on flip rates from a spot check of other rows. It takes the same rates to hold here, and "
        f"{_AT_RANDOM}"
    ),
    "spot-check": "This rests on a spot check of these rows, and assumes nothing about how mistakes arise.",
}


def headline(judged: "Judged") -> str:
    labels, accuracy = "the given" if judged.basis == "given-labels" else "true", judged.accuracy
    if not judged.is_difference:
        sentences = [f"The model on {labels} labels, from {judged.rows:,} rows."]
    elif accuracy.low > 0 or accuracy.high < 0:
        sentences = [f"Model A less model B, on {labels} labels: {'A' if accuracy.low > 0 else 'B'} is more accurate."]
    else:
        sentences = [f"Model A less model B, on {labels} labels: these rows cannot tell which is more accurate."]
    if judged.average != "binary":
        sentences.append(f"Averages over classes are {judged.average}.")
    elif judged.pos_label is not None:
        sentences.append(f"The positive class is {listed([judged.pos_label])}.")
    if judged.answered is not None:
        sentences.append("Accuracy, precision, recall and F1 count answered rows only.")
    return " ".join(sentences)


def measure_table(judged: "Judged") -> pd.DataFrame:
    return pd.DataFrame(
        [_cells(one, judged) for one in judged.measures.values()],
        pd.Index(list(judged.measures), name="measure"),
        ["value", f"{100 * judged.confidence:g}% interval", "uncorrected"],
    )


def class_table(judged: "Judged") -> pd.DataFrame:
    columns = {
        name: ["{} ({})".format(*_cells(each[name], judged)) for each in judged.by_class.values()]
        for name in ("precision", "recall")
    }
    return pd.DataFrame(columns, pd.Index(list(judged.by_class), name="class"))


def describe(judged: "Judged") -> str:
    tables = [
        table.reset_index().to_string(index=False, max_rows=_MOST_CLASSES_SHOWN, max_colwidth=40, col_space=7)
        for table in (measure_table(judged), class_table(judged))
    ]
    notes = [judged.footing, *(f"Warning ({notice.code}): {notice.message}" for notice in judged.warnings)]
    return "\n\n".join([textwrap.fill(headline(judged), 100), *tables, *(textwrap.fill(note, 100) for note in notes)])


def _cells(measure: "Measure", judged: "Judged") -> list[str]:
    style = "+.3f" if judged.is_difference else ".3f"
    return [
        f"{measure.value:{style}}",
        f"{measure.low:{style}} to {measure.high:{style}}",
        f"{measure.uncorrected:{style}}",
    ]
