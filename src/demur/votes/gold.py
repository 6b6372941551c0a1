"""What items of known class show of whom to believe.

The model of the votes takes a habit that most annotators share for the truth, and no number of votes can tell it
otherwise. So a conditional logit is fitted to the gold items. It starts from the model's probabilities, and has a term
for each annotator's vote and for each pair of classes. A review learns from its answers through the same terms.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from demur._core.rows import hashed_uniform
from demur._core.votes import VoteTable
from demur.noise.skill import normalised
from demur.survey.logit import ConditionalLogit

_MOST_BALLOTS = 400  # annotators x classes that get terms of their own, the busiest annotators first
_MOST_CLASSES_IN_PAIRS = 40
_MOST_GOLD = 5_000  # items that are learned from
_ITEMS_AT_ONCE = 20_000
_FLOOR = 0.01  # in all, shared evenly among the classes; bounds how far the votes can rule one out
_SCALES = (0.25, 1.0, 3.0)  # of the terms' prior, in logits, of which cross-validation chooses one or none
_FOLDS = 5
_SELECTION_LEVEL = 0.01  # of the test that the gold items were chosen by class
_LEAST_DEVIATIONS = 1.5  # by which a scale must beat the votes alone, or chance would often choose it


def ballots(table: VoteTable) -> sparse.csr_array:
    """`[item, annotator and label]`: the votes, with all the less busy annotators as one."""
    classes = len(table.classes)
    rank = np.argsort(np.argsort(-table.cast.sum(axis=1), kind="stable"))
    place = np.minimum(rank, _MOST_BALLOTS // classes)
    shape = (table.item_count, (place.max() + 1) * classes)
    return sparse.csr_array((table.weight, (table.item, place[table.annotator] * classes + table.label)), shape)


def vote_covariates(votes: sparse.csr_array, classes: int) -> np.ndarray:
    """(items, classes, annotators) from some rows of `ballots`."""
    return votes.toarray().reshape(votes.shape[0], votes.shape[1] // classes, classes).mT


def taught(table: VoteTable, gold: np.ndarray, posterior: np.ndarray, class_shares: np.ndarray) -> np.ndarray:
    """P(true class) for each item, moved as far as that predicts gold items which were held out."""
    classes = posterior.shape[1]
    known = np.flatnonzero(gold >= 0)
    known = known[np.argsort(hashed_uniform(known, 0))[:_MOST_GOLD]]
    if len(known) < _FOLDS:
        return posterior
    votes = ballots(table)
    truth = np.eye(classes)[gold[known]]
    chosen = _selection(posterior, known, truth, class_shares)

    def inputs(items: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        own = posterior[items]
        covariates = np.dstack([np.log(own + _FLOOR / classes), scale * vote_covariates(votes[items], classes)])
        return covariates, scale * own[:, : classes if classes <= _MOST_CLASSES_IN_PAIRS else 0]

    def fitted(is_used: np.ndarray, scale: float) -> ConditionalLogit:
        covariates, of_pairs = inputs(known[is_used], scale)
        guess = ConditionalLogit.guess(covariates.shape[2], of_pairs.shape[1], chosen)
        return guess.fitted(covariates, of_pairs, truth[is_used], rough=True)

    folds = np.arange(len(known)) % _FOLDS
    held_out = np.empty((1 + len(_SCALES), *truth.shape))
    held_out[0] = normalised(posterior[known] * np.exp(chosen))
    for own, scale in zip(held_out[1:], _SCALES, strict=True):
        for fold in range(_FOLDS):
            own[folds == fold] = fitted(folds != fold, scale).probabilities(*inputs(known[folds == fold], scale))
    losses = np.square(held_out - truth).sum(axis=2)
    gains = losses[0] - losses
    best = int(np.argmax(gains.sum(axis=1) - _LEAST_DEVIATIONS * np.sqrt(len(known)) * gains.std(axis=1)))
    if best == 0:
        return posterior
    scale = _SCALES[best - 1]
    logit = replace(fitted(folds >= 0, scale), offset=np.zeros(classes))
    parts = np.array_split(np.arange(table.item_count), 1 + table.item_count // _ITEMS_AT_ONCE)
    return np.concatenate([logit.probabilities(*inputs(part, scale)) for part in parts])


def _selection(posterior: np.ndarray, known: np.ndarray, truth: np.ndarray, class_shares: np.ndarray) -> np.ndarray:
    """The offset of a case-control study, if the votes show that the gold items were chosen to have every class."""
    gap = np.abs(posterior[known].mean(axis=0) - posterior.mean(axis=0))
    deviations = gap * np.sqrt(len(known)) / (posterior.std(axis=0) + _FLOOR)
    is_chosen = 2 * len(gap) * ndtr(-deviations.max()) < _SELECTION_LEVEL
    return is_chosen * np.log(normalised(truth.sum(axis=0) + 1) / class_shares)
