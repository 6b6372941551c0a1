"""The table of annotators, with a verdict on each where the interval supports one."""

import numpy as np
import pandas as pd

from demur._core.errors import listed
from demur._core.rows import Block
from demur._core.text import percent
from demur.noise.annotators.accuracy import Accuracies
from demur.noise.annotators.panel import Panel
from demur.noise.findings import Findings

GOOD = "better than most"
_LEAST_VOTES = 20  # for a verdict
_MOST_GUESSING_SKILL = 0.25  # of the way from guessing to always being right
_LEAST_GAP = 0.02  # between an interval and the typical accuracy, so that a verdict is worth acting on


def annotator_table(found: Findings) -> pd.DataFrame | None:
    """Indexed by annotator. None without annotators or slices, or if the rows were not kept."""
    panel = found.panel
    if panel is None or not isinstance(found.rows, Block):
        return None
    accuracies = Accuracies.of(found)
    table = panel.table
    columns = {
        "votes": table.cast.sum(axis=1).round().astype(int),
        "accuracy": accuracies.value,
        "low": accuracies.interval[:, 0],
        "high": accuracies.interval[:, 1],
        "basis": np.where(accuracies.is_measured, "spot-check", "labels" if panel.is_slices else "votes"),
        "checked": accuracies.checked,
        "verdict": _verdicts(panel, accuracies, found.true_prior),
    }
    return pd.DataFrame(columns, index=pd.Index(table.annotators, name="annotator"))


def _verdicts(panel: Panel, accuracies: Accuracies, true_prior: np.ndarray) -> np.ndarray:
    """A guesser has the annotator's own habits, and does not look at the item."""
    table = panel.table
    votes = table.cast.sum(axis=1)
    low, high = accuracies.interval.T
    guessing = table.cast @ true_prior / votes
    typical = typical_accuracy(accuracies.value, votes)
    is_worse = high < typical - _LEAST_GAP
    is_guessing = high < guessing + _MOST_GUESSING_SKILL * (1 - guessing)
    conditions = {
        "worse than guessing": is_worse & (high < guessing) & (not panel.is_slices),
        "little better than guessing": is_worse & is_guessing & (not panel.is_slices),
        "worse than most": is_worse,
        GOOD: low > typical + _LEAST_GAP,
    }
    verdicts = np.select(list(conditions.values()), list(conditions), "").astype(object)
    verdicts[votes < _LEAST_VOTES] = ""

    has_one_label = ((table.cast > 0).sum(axis=1) == 1) & (votes >= _LEAST_VOTES) & (not panel.is_slices)
    for annotator in np.flatnonzero(has_one_label):
        only = f"only ever votes {listed(table.classes[table.cast[annotator] > 0])}"
        verdicts[annotator] = _joined(verdicts[annotator], only)
    for annotator in np.flatnonzero(panel.closest >= 0):
        alike = f"shares votes with {listed(table.annotators[panel.closest[[annotator]]])}"
        verdicts[annotator] = _joined(verdicts[annotator], alike)
    return verdicts


def typical_accuracy(accuracy: np.ndarray, votes: np.ndarray) -> float:
    """The median over the votes. In a tie it is the midpoint, so that each of two annotators can stand out."""
    order = np.argsort(accuracy)
    middles = votes[order].cumsum() - votes[order] / 2
    return float(np.interp(votes.sum() / 2, middles, accuracy[order]))


def as_text(annotators: pd.DataFrame) -> pd.DataFrame:
    """These lines of the table, for a terminal or a notebook."""
    accuracy = [
        f"{'unknown' if np.isnan(value) else percent(value)} ({percent(low)} to {percent(high)})"
        for value, low, high in annotators[["accuracy", "low", "high"]].to_numpy()
    ]
    columns = {"votes": [f"{count:,}" for count in annotators["votes"]], "accuracy": accuracy}
    if annotators["checked"].any():
        columns["checked"] = [f"{count:,}" for count in annotators["checked"]]
    return pd.DataFrame(columns | {"verdict": annotators["verdict"].tolist()}, index=annotators.index)


def most_harmful_first(annotators: pd.DataFrame) -> pd.DataFrame:
    """Those with a verdict against them, and then the others; each part by its number of wrong votes."""
    is_unremarkable = annotators["verdict"].isin(["", GOOD]).to_numpy()
    wrong = annotators["votes"] * (1 - annotators["accuracy"].fillna(0))
    return annotators.iloc[np.lexsort((-wrong.to_numpy(), is_unremarkable))]


def _joined(first: str, second: str) -> str:
    return f"{first}; {second}" if first else second
