"""What a page and a terminal say about the annotators, however many there are."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from demur._core.errors import listed
from demur._core.interval import Interval
from demur._core.summary import Summary
from demur._core.text import percent
from demur.noise.annotators import LEAST_CHECKED, Panel, as_text, most_harmful_first
from demur.noise.estimate import NoiseEstimate
from demur.workspace.state import ANNOTATORS

_UNFOLDED = 15
_MOST_ON_A_PAGE = 200
_MOST_IN_A_TERMINAL = 8
_BANDS = 10  # of accuracy, in the overview of many annotators
_LEAST_VOTES_FOR_A_MISTAKE = 20  # with fewer, a flip matrix is mostly everyone's
_LEAST_MISTAKE = 0.1  # as a share of the true class


class AnnotatorLine(NamedTuple):
    name: object
    votes: int
    checked: int
    accuracy: Interval
    verdict: str
    mistake: str


class Band(NamedTuple):
    """The annotators whose accuracy lies in one range."""

    text: str
    annotators: int
    share_of_votes: float


class AnnotatorSection(NamedTuple):
    is_slices: bool
    summary: Summary
    bands: list[Band]  # none if every annotator is in sight
    unfolded: list[AnnotatorLine]
    folded: list[AnnotatorLine]
    not_shown: int


def annotator_section(found: NoiseEstimate) -> AnnotatorSection | None:
    annotators = found.annotators
    panel = found._panel
    if annotators is None or panel is None or (panel.is_slices and found.check is None):
        return None
    shown = most_harmful_first(annotators.assign(code=np.arange(len(annotators)))).head(_MOST_ON_A_PAGE)
    lines = [
        AnnotatorLine(
            name=line.Index,
            votes=line.votes,
            checked=line.checked,
            accuracy=Interval(line.accuracy, line.low, line.high),
            verdict=line.verdict,
            mistake=_commonest_mistake(panel, line.code, found.true_prior) if found.basis == "votes" else "",
        )
        for line in shown.itertuples()
    ]
    return AnnotatorSection(
        is_slices=panel.is_slices,
        summary=_summary(found, annotators, panel),
        bands=_bands(annotators.dropna()) if len(annotators) > _UNFOLDED else [],
        unfolded=lines[:_UNFOLDED],
        folded=lines[_UNFOLDED:],
        not_shown=len(annotators) - len(lines),
    )


def annotator_summaries(found: NoiseEstimate) -> list[Summary]:
    """For a terminal. There is none without annotators, nor for slices before a check."""
    if found.annotators is None or found._panel is None or (found._panel.is_slices and found.check is None):
        return []
    return [_summary(found, found.annotators, found._panel)]


def _summary(found: NoiseEstimate, annotators: pd.DataFrame, panel: Panel) -> Summary:
    shown = as_text(most_harmful_first(annotators).head(_MOST_IN_A_TERMINAL))
    if panel.is_slices:
        shown = shown.rename(columns={"votes": "rows"}).rename_axis("slice")
    notes = [_footing(found, panel)]
    if len(shown) < len(annotators):
        notes.append(f"The table has the {len(shown)} most harmful, and {ANNOTATORS} has them all.")
    return Summary(headline=_headline(annotators, panel), tables=[shown], notes=notes)


def _headline(annotators: pd.DataFrame, panel: Panel) -> str:
    votes = annotators["votes"]
    if panel.table.is_crowd:
        return (
            f"The {votes.sum():,} votes on {panel.table.item_count:,} items name no annotator, so they are one crowd's."
        )
    if panel.is_slices:
        start = f"The {votes.sum():,} labels are in {len(annotators):,} slices."
    else:
        start = f"{len(annotators):,} annotators cast {votes.sum():,} votes on {panel.table.item_count:,} items."
    is_worse = annotators["verdict"].str.match("worse|little")
    if not is_worse.any():
        return f"{start} None is clearly worse than most."
    who = "One is" if is_worse.sum() == 1 else f"{is_worse.sum():,} are"
    share = percent(votes[is_worse].sum() / votes.sum())
    return f"{start} {who} clearly worse than most, with {share} of the {'labels' if panel.is_slices else 'votes'}."


def _footing(found: NoiseEstimate, panel: Panel) -> str:
    if found.check is not None and panel.is_slices:
        return "Each interval rests on the slice's checked rows, and assumes nothing about how mistakes arise."
    if found.check is not None:
        return (
            f"With {LEAST_CHECKED} checked votes or more, an interval rests on those and assumes nothing about how "
            "mistakes arise. The others rest on a model of the votes, as the answers have corrected it."
        )
    return "A mistake that most annotators share counts as right here, so until a check these may be too high."


def _bands(annotators: pd.DataFrame) -> list[Band]:
    band = np.minimum((annotators["accuracy"].to_numpy() * _BANDS).astype(int), _BANDS - 1)
    counts = np.bincount(band, minlength=_BANDS)
    votes = np.bincount(band, annotators["votes"], _BANDS)
    return [
        Band(
            text=f"{at / _BANDS:.0%} to {(at + 1) / _BANDS:.0%}",
            annotators=int(counts[at]),
            share_of_votes=float(votes[at] / votes.sum()),
        )
        for at in np.flatnonzero(counts)[::-1]
    ]


def _commonest_mistake(panel: Panel, annotator: int, true_prior: np.ndarray) -> str:
    cast = panel.table.cast[annotator]
    if cast.sum() < _LEAST_VOTES_FOR_A_MISTAKE or np.count_nonzero(cast) == 1:
        return ""
    wrong = panel.flip_matrices[annotator] * (1 - np.eye(len(true_prior)))
    true, label = np.unravel_index((true_prior[:, None] * wrong).argmax(), wrong.shape)
    if wrong[true, label] < _LEAST_MISTAKE:
        return ""
    classes = panel.table.classes
    return f"votes {listed(classes[[label]])} for {wrong[true, label]:.0%} of {listed(classes[[true]])}"
