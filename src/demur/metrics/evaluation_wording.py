"""An evaluation or a comparison in plain words, the same in the terminal and in notebooks."""

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from demur._core.errors import listed
from demur._core.notebook import fragment
from demur._core.text import percent
from demur.metrics.copied_labels import COPIED
from demur.metrics.judged import Judged, JudgedPair, assumptions, standing
from demur.metrics.result_parts import Measure

_MOST_CLASSES_SHOWN = 12
_LINE_WIDTH = 100


def headline(judged: Judged) -> str:
    words = standing(judged)
    if isinstance(judged, JudgedPair):
        sentences = [f"Model A minus model B, {words.phrase}: {_verdict(judged)}."]
    else:
        subject = "The model's figures," if words.caveat else "The model"
        sentences = [f"{subject} {words.phrase}, from {judged.rows:,} rows."]
        if is_copy(judged):
            sentences.insert(0, "The predictions are the given labels, or nearly so: these labels cannot judge them.")
    if words.caveat:
        sentences.append(words.caveat)
    if judged.average != "binary":
        sentences.append(f"Averages over classes are {judged.average}.")
    elif judged.pos_label is not None:
        sentences.append(f"The positive class is {listed([judged.pos_label])}.")
    if judged.answered is not None:
        sentences.append("Accuracy, precision, recall and F1 count answered rows only.")
    sentences += conditions(judged)
    return " ".join(sentences)


def conditions(judged: Judged) -> Iterator[str]:
    """What only an evaluation can be asked for."""
    prior = getattr(judged, "class_prior", None)
    if prior is not None:
        rarest = prior.argmin()
        share = f"{percent(prior[rarest])} of rows are {listed([judged.classes[rarest]])}"
        yield f"The figures are for the stated class prior, under which {share}."
    rate = getattr(judged, "false_positive_rate", None)
    if rate is not None:
        yield f"recall_at_fpr is the recall at a false-positive rate of {100 * rate:g}%."


def is_copy(judged: Judged) -> bool:
    """Whether some model's predictions are all but the given labels."""
    return any(notice.code == COPIED for notice in judged.warnings)


def measure_table(judged: Judged) -> pd.DataFrame:
    return pd.DataFrame(
        [_cells(measure, judged) for measure in judged.measures.values()],
        index=pd.Index(list(judged.measures), name="measure"),
        columns=[standing(judged).column, f"{100 * judged.confidence:g}% interval", "uncorrected"],
    )


def class_table(judged: Judged) -> pd.DataFrame:
    column = standing(judged).column
    suffix = "" if column == "value" else f", {column}"
    columns = {}
    for name in ("precision", "recall"):
        by_class = [_cells(measures[name], judged) for measures in judged.by_class.values()]
        columns[name + suffix] = [f"{cells.value} ({cells.interval})" for cells in by_class]
    return pd.DataFrame(columns, index=pd.Index(list(judged.by_class), name="class"))


def as_text(judged: Judged) -> str:
    tables = [
        table.reset_index().to_string(index=False, max_rows=_MOST_CLASSES_SHOWN, max_colwidth=40, col_space=7)
        for table in (measure_table(judged), class_table(judged))
    ]
    warnings = [f"Warning ({notice.code}): {notice.message}" for notice in judged.warnings]
    notes = [textwrap.fill(note, _LINE_WIDTH) for note in (assumptions(judged), *warnings)]
    return "\n\n".join([textwrap.fill(headline(judged), _LINE_WIDTH), *tables, *notes])


def as_html(judged: Judged) -> str:
    tables = [measure_table(judged), class_table(judged)]
    return fragment(headline(judged), tables, assumptions(judged), judged.warnings)


class _Cells(NamedTuple):
    value: str
    interval: str
    uncorrected: str


def _cells(measure: Measure, judged: Judged) -> _Cells:
    style = "+.3f" if isinstance(judged, JudgedPair) else ".3f"
    return _Cells(
        value=f"{measure.value:{style}}",
        interval=f"{measure.low:{style}} to {measure.high:{style}}",
        uncorrected=f"{measure.uncorrected:{style}}",
    )


def _verdict(compared: JudgedPair) -> str:
    if is_copy(compared):
        return "no verdict, since one model's predictions are the given labels, or nearly so"
    difference = compared.accuracy
    wins = "comes out ahead" if standing(compared).caveat else "is more accurate"
    if difference.low > 0:
        return f"A {wins}"
    if difference.high < 0:
        return f"B {wins}"
    return "these rows cannot tell which is more accurate"
