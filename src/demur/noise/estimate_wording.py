"""An estimate in plain words. The terminal, notebooks and the report all say it the same way."""

import textwrap

import numpy as np
import pandas as pd

from demur._core.errors import listed
from demur._core.text import percent, span
from demur.noise.findings import Findings

# What every figure from labels alone assumes. It reads on from "assumes that" or "holds if".
BOTH_ASSUMPTIONS = "mistakes strike at random within each class and each class stands alone somewhere"

_MOST_SAMPLES_NAMED = 4
_MOST_CLASSES_SHOWN = 12
_TOO_WIDE_TO_COMPARE = 0.2  # a wrong share's interval that would agree with almost any labels-alone figure
_LINE_WIDTH = 100
_LONGEST_CELL = 40


def headline(found: Findings) -> str:
    """How wrong the labels are, and how sure that is."""
    if not found.measured.any():
        return "The labels alone cannot show how many of them are wrong."
    if found.trusted.any():
        return _hidden_rows(found)
    total = found.label_counts.sum()
    if found.check is None and found.wrong_share_interval[0] == 0:
        most = f"as many as {percent(found.wrong_share_interval[1])} of the {total:,} labels"
        if found.classes_overlap:
            return f"The classes overlap too much to count wrong labels. Random mistakes could affect {most}."
        return (
            "The labels alone show no clear sign of random mistakes, which does not prove them right. "
            f"Random mistakes could affect {most}, and mistakes that follow a pattern any number."
        )
    return (
        f"About {percent(found.wrong_share)} of the {total:,} labels are wrong "
        f"({_level(found)}: {span(found.wrong_share_interval)})."
    )


def _hidden_rows(found: Findings) -> str:
    """With trusted labels, the question is how many more rows belong to those classes."""
    total = found.label_counts.sum()
    labelled_share = found.given_prior[found.trusted].sum()
    hidden_share = max(found.true_prior[found.trusted].sum() - labelled_share, 0)
    if len(found.classes) == 2 and found.other_share == 0:  # then the hidden rows are the wrong labels
        low, high = found.wrong_share_interval
    else:
        low, high = np.maximum(found.true_prior_interval[found.trusted].sum(axis=0) - labelled_share, 0)
    return (
        f"About {hidden_share * total:,.0f} rows of {listed(found.classes[found.trusted])} are hidden under "
        f"another label ({_level(found)}: {low * total:,.0f} to {high * total:,.0f}), beside the "
        f"{found.label_counts[found.trusted].sum():,} labelled so."
    )


def _level(found: Findings) -> str:
    return f"{100 * found.confidence:g}% interval"


def footing(found: Findings) -> str:
    """What the figures rest on."""
    check = found.check
    if check is None:
        return (
            "This rests on the labels alone, and assumes that mistakes strike at random within each class. People and "
            "rules go wrong on hard items and in patterns, which this cannot see, so the truth may be far worse. "
            f"A model that never saw a row's label disagrees with it on {percent(found.disagreement)} of rows."
        )
    size = "one row" if check.rows_checked == 1 else f"{check.rows_checked:,} rows"
    unsure = f" and {check.rows_unsure:,} undecided" if check.rows_unsure else ""
    if not check.agrees or not found.evidence.measured.any():
        verdict = "The labels alone could not have shown this."
    elif np.ptp(found.wrong_share_interval) > _TOO_WIDE_TO_COMPARE:
        verdict = "It is too small to tell whether constant rates per class are believable here."
    else:
        verdict = "It is consistent with the labels-alone estimate, so constant rates per class are believable here."
    more = f" About {check.rows_to_halve:,} more rows would halve the interval." if check.rows_to_halve else ""
    return (
        f"This rests on a spot check of {size}, with {check.rows_wrong:,} found wrong{unsure}, "
        f"and assumes nothing about how mistakes arise. {verdict}{more}"
    )


def class_table(found: Findings) -> pd.DataFrame:
    """The per-class figures, as text."""

    def cells(values: np.ndarray, intervals: np.ndarray) -> list[str]:
        return [
            f"{percent(value) if measured else 'unknown'} ({span(interval)})"
            for value, interval, measured in zip(values, intervals, found.measured, strict=True)
        ]

    columns = {
        "rows": [f"{count:,}" for count in found.label_counts],
        "flip rate": cells(found.flip_rates, found.flip_rates_interval),
        "contamination": cells(found.contamination, found.contamination_interval),
        "true share": cells(found.true_prior, found.true_prior_interval),
    }
    return pd.DataFrame(columns, index=pd.Index(found.classes, name="class"))


def describe(found: Findings) -> str:
    """The whole estimate, for a terminal."""
    frame = class_table(found).reset_index()
    table = frame.to_string(index=False, max_rows=_MOST_CLASSES_SHOWN, max_colwidth=_LONGEST_CELL)
    notes = [footing(found), *(f"Warning ({notice.code}): {notice.message}" for notice in found.warnings)]
    paragraphs = [textwrap.fill(note, _LINE_WIDTH) for note in notes]
    return "\n\n".join([textwrap.fill(headline(found), _LINE_WIDTH), table, *paragraphs])


def samples_headline(found: Findings) -> str:
    """With one file for each class, contamination leads, since the other figures depend on the files' sizes."""
    if found.trusted.any() or not found.measured.any():
        return headline(found)
    worst = np.argsort(-found.contamination, kind="stable")[:_MOST_SAMPLES_NAMED].tolist()
    shares = [_contamination_of(found, k) for k in worst]
    which = " in the worst files" if len(found.classes) > len(shares) else ""
    return (
        f"Contamination{which}, at {100 * found.confidence:g}% confidence: rows of another class make up "
        f"{', '.join(shares[:-1])} and {shares[-1]}. Unlike flip rates, it is unaffected by the files' sizes."
    )


def _contamination_of(found: Findings, k: int) -> str:
    name = listed([found.classes[k]])
    interval = found.contamination_interval[k]
    if not found.measured[k] or (found.check is None and interval[0] == 0):  # it may all be overlap
        return f"anything from {span(interval)} of {name}"
    return f"{percent(found.contamination[k])} of {name} ({span(interval)})"
