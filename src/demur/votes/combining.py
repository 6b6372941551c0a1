"""From votes, and any features, to an audit of the combined labels.

Each item's given label is its combined one, and its scores are P(true class | votes). The given label adds nothing to
those, so the calibration passes them through.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from demur._core.errors import InputError, Notice, listed
from demur._core.frames import is_dask
from demur._core.labels import MISSING, answer_codes, codes_of, per_row
from demur._core.rows import Block
from demur._core.threads import one_blas_thread, thread_map
from demur._core.validation import aligned, check_confidence
from demur._core.votes import Votes, notices_of, table_of
from demur.audit.from_rows import LEAST_ROWS, Labelled, Settings, allowed_flips, estimate_from_rows
from demur.audit.scores import read_scores, score_table
from demur.noise.annotators import Panel, doubt_of, mean_by_annotator
from demur.noise.calibration import Calibration, StackedEnsemble
from demur.noise.detected import DETECTED
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import Rates
from demur.noise.rates.evidence import ClassRate, RateEvidence, ScoreBins, tail_levels
from demur.pretrained.column_vectors import plain_table
from demur.scoring.crossfit import Learner
from demur.scoring.features import as_table, has_no_columns, row_count
from demur.votes.model import VoteFit, VoteModel

SETTLED_BY_A_CHECK = ("few_votes", "votes_disagree")

_LEAST_KAPPA = 0.1

# The model's own error in a share of wrong labels, as a standard deviation of its log odds. On real votes it is often
# off by a factor of two, which this puts at the end of a 95% interval.
_MODEL_ERROR = 0.35
# Shrinking towards the pool holds the best annotators back about as far again as discounting the votes does.
_SHIFT_FACTOR = 2
_JEFFREYS = 0.5
_LEVELS = np.array([0, 1e-4, 1e-3, 0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.995, 0.999, 0.9999, 1])
_FLOOR = 1e-9  # keeps the logarithm of a probability finite

_FOLDS = 5
_CONFIDENCE = 0.95  # of an audit whose intervals nobody sees
_log = logging.getLogger("demur")


def vote_notices(model: VoteModel, fit: VoteFit) -> Iterator[Notice]:
    table = model.table
    has_votes = model.item_votes > 0
    if not has_votes.all():
        source = "the features alone" if fit.used_features else "the class shares alone, so it is a guess"
        yield Notice("missing_labels", f"Items without a vote: {(~has_votes).sum():,}. Their label is from {source}.")

    if model.has_few_votes:
        yield Notice(
            "few_votes",
            f"Only {model.is_compared.sum():,} of {has_votes.sum():,} items have two independent votes, and nothing "
            "contradicts a lone one, so the probabilities and accuracies are rough. Add votes, or check a sample.",
        )
    if model.kappa < _LEAST_KAPPA:
        yield Notice(
            "votes_disagree",
            "The annotators agree with each other little more often than chance would have it, so the combined labels "
            "may mean little. See that they all use the same classes, and check a sample by hand. If the columns are "
            "tags and not annotators, pass demur.Tags(y), or name them with --tags.",
        )
    if model.copying.is_linked.any():
        yield Notice(
            "shared_votes",
            f"The annotators {listed(table.annotators[model.copying.is_linked])} agree with one another far more than "
            "their skill explains, as copies do. What they have in common counts as one vote.",
        )
    never_wins = np.bincount(fit.posterior[has_votes].argmax(axis=1), minlength=len(table.classes)) == 0
    if never_wins.any():
        yield Notice(
            "class_never_wins",
            f"The class {listed(table.classes[never_wins])} has votes, but is no item's label. If it is a misspelling, "
            "correct it. If it means no vote, empty it.",
        )


def vote_findings(
    model: VoteModel, fit: VoteFit, notices: Iterable[Notice], *, confidence: float, seed: int
) -> NoiseEstimate:
    table = model.table
    posterior = fit.posterior
    classes = len(table.classes)
    has_votes = model.item_votes > 0
    given = np.where(has_votes, posterior.argmax(axis=1), MISSING).astype(np.int16)
    counts = np.array([np.bincount(given[has_votes], column[has_votes], classes) for column in posterior.T])
    model_error = _model_error(model, given)
    passing_through = _passing_through(classes)
    accuracy = mean_by_annotator(table, posterior[table.item, table.label])
    # Discounting the votes lowers the best annotators' accuracy. Its interval must reach what independence would give.
    undiscounted = mean_by_annotator(table, fit.if_independent[table.item, table.label])
    shift = _SHIFT_FACTOR * (undiscounted - accuracy)
    doubt = doubt_of(table, posterior) + np.maximum(np.column_stack([-shift, shift]), 0)
    return NoiseEstimate(
        classes=table.classes,
        label_counts=np.bincount(given[has_votes], minlength=classes),
        trusted=np.zeros(classes, dtype=bool),
        random_mistakes=False,
        method="votes",
        confidence=confidence,
        disagreement=float(np.average(table.label != given[table.item], weights=table.weight)),
        _rows=Block(position=np.arange(len(given)), given=given, scores=posterior, weight=np.ones(len(given))),
        _bins=ScoreBins(floors=np.full((classes, 1), -np.inf)),
        _evidence=_evidence(counts, model_error, confidence),
        _labels_alone=_rates(counts, model_error, confidence),
        _calibration=passing_through,
        _cautious=passing_through,
        _suspicion_weight=1.0,
        _notices=tuple(notices),
        _settled_by_check=SETTLED_BY_A_CHECK,
        _seed=seed,
        _panel=Panel(
            table=table,
            is_slices=False,
            used_features=fit.used_features,
            flip_matrices=fit.flip_matrices,
            accuracy=accuracy,
            doubt=doubt,
            closest=model.copying.closest,
        ),
    )


def _model_error(model: VoteModel, given: np.ndarray) -> float:
    """In the log odds of a wrong label. Only the votes that have company show how often annotators differ."""
    table = model.table
    differs = table.label != given[table.item]
    counts = np.bincount(differs[model.has_company], minlength=2) + _JEFFREYS
    return float(np.sqrt(_MODEL_ERROR**2 + np.sum(1 / counts)))


def _quantiles(part: np.ndarray, whole: np.ndarray, model_error: float, levels: np.ndarray) -> np.ndarray:
    """Plausible shares, on a last axis: normal in the log odds, with both the counts' error and the model's."""
    hits = np.asarray(part)[..., None] + _JEFFREYS
    misses = np.asarray(whole - part)[..., None] + _JEFFREYS
    deviation = np.sqrt(1 / hits + 1 / misses + model_error**2)
    return expit(np.log(hits / misses) + deviation * ndtri(levels))


def _rates(counts: np.ndarray, model_error: float, confidence: float) -> Rates:
    """`counts[i, j]` is the expected number of items of true class i with the combined label j."""
    ends = tail_levels(confidence)
    true = counts.sum(axis=1)
    labelled = counts.sum(axis=0)
    right = np.diag(counts)
    total = counts.sum()
    hidden = _quantiles(true - right, total - labelled, model_error, ends) * (total - labelled)[:, None]
    contamination = _quantiles(labelled - right, labelled, model_error, ends)
    return Rates(
        joint=counts / total,
        flip_rates_interval=_quantiles(true - right, true, model_error, ends),
        flip_rates_upper=_quantiles(true - right, true, model_error, np.array([confidence]))[:, 0],
        contamination_interval=contamination,
        true_prior_interval=(labelled[:, None] * (1 - contamination[:, ::-1]) + hidden) / total,
        wrong_share_interval=_quantiles(total - right.sum(), total, model_error, ends),
    )


def _evidence(counts: np.ndarray, model_error: float, confidence: float) -> RateEvidence:
    true = counts.sum(axis=1)
    wrong = true - np.diag(counts)
    quantiles = _quantiles(wrong, true, model_error, _LEVELS)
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


def combine(
    votes: Votes,
    X: Any = None,
    *,
    scores: Any = None,
    scorer: Any = None,
    groups: Any = None,
    true_labels: Any = None,
    gold: Any = None,
    confidence: float,
    seed: int,
    n_jobs: int | None = None,
) -> NoiseEstimate:
    """The votes are combined alone first. A model of those labels, or else `scores`, then joins them as the prior."""
    check_confidence(confidence)
    table = table_of(votes)
    notices = list(notices_of(votes))
    X, scores = by_item(votes.items, "X", X), by_item(votes.items, "scores", scores)
    answers = None
    if true_labels is not None:
        answers = answer_codes(per_row("true_labels", true_labels, table.item_count), table.classes)

    _log.info("Combining %s votes", f"{len(table):,}")
    with one_blas_thread():
        model = VoteModel.of(table, None if gold is None else _gold_codes(votes, gold))
        fit = model.fit()
    prior = None
    about_prior: list[Notice] = []
    detected: dict[str, np.ndarray] = {}
    if scores is not None:
        prior, about_prior = read_scores(scores, table.classes, _codes(model, fit))
    elif X is not None and not has_no_columns(X):
        prior, detected, about_prior = _learned(model, fit, X, scorer=scorer, groups=groups, seed=seed, n_jobs=n_jobs)
    with one_blas_thread():
        fit = fit if prior is None else model.fit(prior)
        notices += [*about_prior, *vote_notices(model, fit)]
        found = vote_findings(model, fit, notices, confidence=confidence, seed=seed)
        assert isinstance(found._rows, Block)
        rows = found._rows.attach(**detected)
        found = replace(found, _rows=rows)._with_table(X)
        return found if answers is None else found._with_random_answers(rows, answers)


def _gold_codes(votes: Votes, gold: Any) -> np.ndarray:
    """A series may hold only the gold items."""
    table = table_of(votes)
    if isinstance(gold, Mapping):
        gold = pd.Series(gold)
    if isinstance(gold, pd.Series) and len(gold) < table.item_count and votes.items.is_unique:
        if not (gold.index.is_unique and gold.index.isin(votes.items).all()):
            raise InputError("gold must be indexed by the votes' items, each once, or have a value for every item.")
        gold = gold.astype(object).reindex(votes.items)
    return codes_of("gold", per_row("gold", by_item(votes.items, "gold", gold)), table.classes)


def _codes(model: VoteModel, fit: VoteFit) -> np.ndarray:
    return np.where((model.item_votes > 0) | (model.gold >= 0), fit.posterior.argmax(axis=1), MISSING)


def _learned(
    model: VoteModel, fit: VoteFit, X: Any, *, scorer: Any, groups: Any, seed: int, n_jobs: int | None
) -> tuple[np.ndarray | None, dict[str, np.ndarray], list[Notice]]:
    """Out-of-fold scores for the labels of the votes alone, if there are enough, and the detectors' columns."""
    classes = model.table.classes
    codes = _codes(model, fit)
    winners = np.unique(codes[codes >= 0])
    if (codes >= 0).sum() < LEAST_ROWS or len(winners) < 2:
        return None, {}, []

    X = X if scorer is not None else as_table(X)
    labels = Labelled(
        classes=classes[winners],
        given=np.where(codes >= 0, np.searchsorted(winners, codes), MISSING).astype(np.int16),
        weight=np.ones(len(codes)),
        trusted=np.zeros(len(winners), dtype=bool),
        groups=None if groups is None else per_row("groups", groups, len(codes)),
        answers=None,
        by=None,
        notices=(),
    )
    learner = Learner(scorer, labels.classes, allowed_flips(labels.trusted), seed)
    _log.info("Scoring %s rows", f"{len(codes):,}")
    with thread_map(n_jobs) as run:
        _, rows, notices = score_table(X, labels, learner, _FOLDS, run, raw=scorer is not None, seeks_outliers=True)
    scores = np.zeros(fit.posterior.shape)
    scores[:, winners] = rows.scores
    if model.has_few_votes and not model.is_rule.any():
        # Lone votes pass their mistakes on to the scores. Unmixed as in an audit, those stand in for a second vote.
        settings = Settings(labels.classes, labels.trusted, "auto", _CONFIDENCE, seed, own_scorer=scorer is None)
        audit = estimate_from_rows(rows, np.bincount(labels.given[labels.given >= 0]), settings, ())
        scores[:, winners] = audit._calibration.posterior(rows.scores)
    return scores, {name: rows.extra[name] for name in DETECTED if name in rows.extra}, notices


def by_item(items: pd.Index, name: str, rows: Any) -> Any:
    """The rows in the order of the items, by their index if they have one."""
    if rows is None:
        return None
    if is_dask(rows):
        raise InputError(f"Votes are combined in memory. Compute {name} first.")
    index = getattr(rows, "index", None)
    # An index that only counts the rows is how features come that were built for these items.
    if not (isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))):
        rows = aligned({"votes": pd.Series(index=items, dtype=float, name="votes"), name: rows})[name]
    count = row_count(plain_table(rows))
    if count != len(items):
        raise InputError(
            f"{name} has {count:,} rows, and the votes have {len(items):,} items. Give it a row for each "
            "item. If some have no vote, list them all: Votes.from_long(..., items=X.index)."
        )
    return rows
