"""The combined labels as an audit, so that a check, a review, a classifier and a measure can all take them.

Each item's given label is its combined one, and its scores are P(true class | votes). The given label adds nothing to
those, so the calibration passes them through.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit, ndtri

from demur._core.errors import Notice
from demur._core.labels import MISSING
from demur._core.rows import Block
from demur.noise.annotators.accuracy import doubt_of, mean_by_annotator
from demur.noise.annotators.panel import Panel
from demur.noise.calibration import Calibration
from demur.noise.figures import Rates
from demur.noise.findings import Findings
from demur.noise.link import StackedEnsemble
from demur.noise.rates.counts import ScoreBins
from demur.noise.rates.evidence import ClassRate, RateEvidence, tail_levels
from demur.votes.vote_model import VoteFit, VoteModel
from demur.votes.vote_notices import SETTLED_BY_A_CHECK

# The model's own error in a share of wrong labels, as a standard deviation of its log odds. On real votes it is often
# off by a factor of two, which this puts at the end of a 95% interval.
_MODEL_ERROR = 0.35
# Shrinking towards the pool holds the best annotators back about as far again as discounting the votes does.
_SHIFT_FACTOR = 2
_JEFFREYS = 0.5
_LEVELS = np.array([0, 1e-4, 1e-3, 0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.995, 0.999, 0.9999, 1])
_FLOOR = 1e-9  # keeps the logarithm of a probability finite


def vote_findings(
    model: VoteModel, fit: VoteFit, notices: Iterable[Notice], *, confidence: float, seed: int
) -> Findings:
    table = model.table
    posterior = fit.posterior
    classes = len(table.classes)
    has_votes = table.by_item(table.weight) > 0
    given = np.where(has_votes, posterior.argmax(axis=1), MISSING).astype(np.int16)
    counts = np.array([np.bincount(given[has_votes], column[has_votes], classes) for column in posterior.T])
    passing_through = _passing_through(classes)
    accuracy = mean_by_annotator(table, posterior[table.item, table.label])
    # Discounting the votes lowers the best annotators' accuracy. Its interval must reach what independence would give.
    undiscounted = mean_by_annotator(table, fit.if_independent[table.item, table.label])
    shift = _SHIFT_FACTOR * (undiscounted - accuracy)
    doubt = doubt_of(table, posterior) + np.maximum(np.column_stack([-shift, shift]), 0)
    return Findings(
        classes=table.classes,
        label_counts=np.bincount(given[has_votes], minlength=classes),
        trusted=np.zeros(classes, dtype=bool),
        random_mistakes=False,
        method="votes",
        confidence=confidence,
        disagreement=float(np.average(table.label != given[table.item], weights=table.weight)),
        rows=Block(position=np.arange(len(given)), given=given, scores=posterior, weight=np.ones(len(given))),
        bins=ScoreBins(floors=np.full((classes, 1), -np.inf)),
        evidence=_evidence(counts, confidence),
        labels_alone=_rates(counts, confidence),
        calibration=passing_through,
        cautious=passing_through,
        suspicion_weight=1.0,
        notices=tuple(notices),
        settled_by_check=SETTLED_BY_A_CHECK,
        seed=seed,
        panel=Panel(
            table=table,
            is_slices=False,
            used_features=fit.used_features,
            flip_matrices=fit.flip_matrices,
            accuracy=accuracy,
            doubt=doubt,
            closest=model.copying.closest,
        ),
    )


def _quantiles(part: np.ndarray, whole: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Plausible shares, on a last axis: normal in the log odds, with both the counts' error and the model's."""
    hits = np.asarray(part)[..., None] + _JEFFREYS
    misses = np.asarray(whole - part)[..., None] + _JEFFREYS
    deviation = np.sqrt(1 / hits + 1 / misses + _MODEL_ERROR**2)
    return expit(np.log(hits / misses) + deviation * ndtri(levels))


def _rates(counts: np.ndarray, confidence: float) -> Rates:
    """`counts[i, j]` is the expected number of items of true class i with the combined label j."""
    ends = tail_levels(confidence)
    true = counts.sum(axis=1)
    labelled = counts.sum(axis=0)
    right = np.diag(counts)
    total = counts.sum()
    hidden = _quantiles(true - right, total - labelled, ends) * (total - labelled)[:, None]
    contamination = _quantiles(labelled - right, labelled, ends)
    return Rates(
        joint=counts / total,
        flip_rates_interval=_quantiles(true - right, true, ends),
        flip_rates_upper=_quantiles(true - right, true, np.array([confidence]))[:, 0],
        contamination_interval=contamination,
        true_prior_interval=(labelled[:, None] * (1 - contamination[:, ::-1]) + hidden) / total,
        wrong_share_interval=_quantiles(total - right.sum(), total, ends),
    )


def _evidence(counts: np.ndarray, confidence: float) -> RateEvidence:
    true = counts.sum(axis=1)
    wrong = true - np.diag(counts)
    quantiles = _quantiles(wrong, true, _LEVELS)
    by_class = [
        ClassRate(
            levels=_LEVELS,
            quantiles=own,
            upper=float(np.interp(confidence, _LEVELS, own)),
            cautious=float(np.interp(1 - confidence, _LEVELS, own)),
            measured=True,
            overlaps=False,
            anchor_share=1.0,
        )
        for own in quantiles
    ]
    is_wrong = 1 - np.eye(len(counts))
    return RateEvidence(
        by_class=tuple(by_class),
        wrong_rows=(counts + _JEFFREYS / len(counts)) * is_wrong,
        labelled=counts.sum(axis=0),
        allowed=np.ones(counts.shape, dtype=bool),
    )


def _passing_through(classes: int) -> Calibration:
    """It has all its weight on the scores, and a flip matrix under which a label says nothing."""
    stack = StackedEnsemble(
        weights=np.array([0.0, 1.0]),
        bias=np.zeros(1 if classes == 2 else classes),
        flip_matrix=np.full((classes, classes), 1 / classes),
    )
    return Calibration(
        inverse=np.eye(classes), softness=np.zeros(classes), unmixed_floor=_FLOOR, score_floor=_FLOOR, stack=stack
    )
