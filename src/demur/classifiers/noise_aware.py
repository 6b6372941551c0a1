"""Any classifier, corrected for wrong labels, with a decision rule that may abstain."""

import logging
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import hash as fingerprint
from sklearn.base import BaseEstimator
from sklearn.utils import Tags as EstimatorTags
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from demur._core.abstention import AbstainingMixin
from demur._core.errors import InputError, Notice
from demur._core.frames import by_partition, dask_forms, is_dask
from demur._core.labels import trusted_mask
from demur._core.rows import Block, as_seed, hashed_uniform
from demur._core.tags import Tags, refuse_with_tags
from demur._core.text import percent
from demur._core.threads import Map, thread_map
from demur._core.validation import Shares, by_index, check_confidence, checked_weights
from demur.audit.estimate import audit_rows
from demur.audit.from_rows import Labelled, Settings
from demur.audit.scores import score_table
from demur.classifiers.correction import (
    NoiseArgument,
    Teaching,
    already_mended,
    as_declared,
    correct,
    estimated,
    in_classes_of,
    named_or_known,
    noise_argument,
    to_keep,
    usable,
    with_votes_combined,
)
from demur.classifiers.input_checks import (
    ESTIMATE,
    LabelReadingMixin,
    check_class_prior,
    checked_features,
    checked_targets,
    is_word,
    shares_in_use,
)
from demur.classifiers.rules.decision import Cases, Decision, under_prior
from demur.classifiers.rules.kinds import ErrorCap, NeymanPearson
from demur.classifiers.rules.setting import (
    Rule,
    chosen_rule,
    decision_notices,
    set_rule,
)
from demur.classifiers.shares.estimator import NOT_A_MIXTURE, NOT_A_MIXTURE_ADVICE, ClassShares, ShareEstimator
from demur.classifiers.tags import Tagger, decide, fit_tagger
from demur.metrics.truth import Truth, resolve_noise, truth_of, unsettled
from demur.noise.estimate import NoiseEstimate
from demur.noise.tags import unmixed
from demur.pretrained.column_vectors import EmbeddedTable, rows_without_evidence
from demur.pretrained.identity import Embed
from demur.scoring.blend import Blend, far_share
from demur.scoring.crossfit import CrossFit, score_rows
from demur.scoring.features import plain_numbers, row_count, take
from demur.scoring.table_reading import check_default_learners, embedded, embedded_like, new_table

_FEW_ROWS = 500  # so few rows are scored as one chunk, which more threads cannot speed up

# The shares of a larger sample are read from a random part of it. These bound the memory.
_MOST_SAMPLE_CELLS = 2e7  # rows x (columns + classes)
_LEAST_SAMPLE_ROWS = 10_000
_MOST_SAMPLE_ROWS = 1_000_000

_CONFIDENCE = 0.95  # of the intervals in `noise_`; a rule has a confidence of its own
_log = logging.getLogger("demur")


class _OnlyForClasses(InputError, AttributeError):
    """So that `hasattr` still works, as it does before a fit."""


@dataclass(frozen=True, kw_only=True)
class _SetRule:
    """A decision, and a fingerprint of the rule and class prior that it was set for. Only the decision is saved."""

    decision: Decision
    set_for: tuple[Any, ...]


class NoiseAwareClassifier(AbstainingMixin, LabelReadingMixin, BaseEstimator):
    """Probabilities of the true class from wrong labels, and decisions made on them.

    One model is trained for each fold. Their out-of-fold scores give the noise, the calibration and the rule's
    thresholds, and their mean scores new rows. `reject_cost`, `rule` and `class_prior` can be changed after `fit`.

    Parameters
    ----------
    estimator : classifier or Pipeline, optional
        A scikit-learn classifier to correct. By default demur's own learners, which take a raw data frame. For yours,
        columns that give the label away are held constant, but IDs are kept.
    noise : "estimate", NoiseEstimate, Review, NoiseModel or None, default="estimate"
        Where the flip rates come from. "estimate" audits the training labels, and None trusts them. With too few
        rows, or scores that are no better than chance, "estimate" warns and trusts them too.
    classes : sequence, optional
        The classes. Any other value is then no label. By default they are read as in `estimate_noise`.
    reject_cost : float, optional
        The price of abstaining, where an error costs 1. Short for `rule=LeastCost(reject_cost=...)`.
    rule : one of `demur.rules`, optional
        How to decide, and when to abstain. By default, the least true error with no abstention.
    class_prior : dict, array-like of shape (n_classes,), ClassShares, "estimate" or "unlabelled", optional
        The true class shares where the model will be used, if they differ from the training data's. "estimate" takes
        them from each sample that it predicts, by `estimate_shares`, so a row's answer then depends on the others.
        "unlabelled" takes those of the training rows without a trusted label, as case-control data need.
    trusted_labels : sequence of labels, default=()
        Given labels that are always right, as in positive-unlabelled data. An estimate in `noise` brings its own.
    random_mistakes : bool, optional
        True if you know that mistakes strike at random within each class. Without that or a check, its figures are
        on the given labels, and a cap must hold even if none of them is wrong. The probabilities do not change. By
        default it is as an estimate in `noise` says, and otherwise true only with `trusted_labels`.
    embed : bool, str, path or list of those, optional
        True gives the default learners the vectors of a pretrained model for each column of text, beside its words, and
        for each column of paths to pictures. A name on the Hugging Face Hub, or a folder, chooses the model. It needs
        `demur[embed]`, and downloads a model that is not yet on this machine.
        A fitted model keeps to the revision that it was trained with.
    cv : int, splitter or list of splits, default=5
        The folds. Each row must be in exactly one test set.
    random_state : int, RandomState or Generator, optional
        The same seed gives the same model, for any `n_jobs`.
    n_jobs : int, optional
        The number of threads. By default one for each core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.
    noise_ : NoiseEstimate, NoiseModel or None
        The noise that is corrected for, or None if the labels are trusted.
    decision_ : Decision
        The rule as set on the data, with a statement of what it promises.
    warnings_ : list of Notice
        What `fit` warned about in the data, each with a `code` and a `message`.
    n_features_in_ : int
        The number of columns seen in `fit`, unless X was a list of texts.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.
    scorer_, calibration_, held_out_ : object
        The folds' models, the map from their scores to probabilities of the true class, and the out-of-fold rows that
        a rule is set on. Their types are internal, and may change.

    References
    ----------
    Blanchard, Flaska, Handy, Pozzi and Scott (2016), "Classification with asymmetric label noise: consistency and
    maximal denoising", Electronic Journal of Statistics.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(2000) < 0.3
    >>> X = rng.normal(size=(2000, 1)) + 4 * true[:, None]
    >>> given = true & (rng.random(2000) < 0.4)  # most positives are labelled negative
    >>> model = NoiseAwareClassifier(reject_cost=0.2, random_state=0).fit(X, given)
    >>> labels, abstained = model.predict([[0], [2.2], [4]], return_abstained=True)
    >>> labels[[0, 2]].tolist(), abstained.tolist()
    ([False, True], [False, True, False])
    """

    _set_rule: _SetRule | None = None
    tagger_: Tagger  # only after a fit to tags, in place of the calibration and the held-out rows

    def __init__(
        self,
        estimator: Any = None,
        *,
        noise: NoiseArgument = "estimate",
        classes: Any = None,
        reject_cost: float | None = None,
        rule: Rule | None = None,
        class_prior: Shares | None = None,
        trusted_labels: Any = (),
        random_mistakes: bool | None = None,
        embed: Embed = None,
        cv: Any = 5,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.noise = noise
        self.classes = classes
        self.reject_cost = reject_cost
        self.rule = rule
        self.class_prior = class_prior
        self.trusted_labels = trusted_labels
        self.random_mistakes = random_mistakes
        self.embed = embed
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> EstimatorTags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags = replace(get_tags(self.estimator).input_tags, pairwise=False)  # `fit` refuses those
        else:
            tags.input_tags = replace(tags.input_tags, sparse=True, allow_nan=True, string=True)
        return tags

    @by_index("X", "y", "sample_weight", "groups", "true_labels")
    def fit(self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None, true_labels: Any = None) -> Self:
        """Train a model for each fold, correct for the noise, and set the rule.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
            The features, or whatever `estimator` takes. A data frame may hold categories, dates, text and gaps.
        y : array-like of shape (n_rows,), votes or Tags
            The given labels. Rows with a missing label are left out. Votes, as for `combine_votes`, are combined here
            unless `noise` has combined or reviewed them. Arguments in pandas are matched by index. After `Tags`,
            `predict` and `predict_proba` give a column for each tag, and the model abstains on whole rows.
        sample_weight : array-like of shape (n_rows,), optional
            The relative weight of each row.
        groups : array-like of shape (n_rows,), optional
            Rows that share a value stay within one fold.
        true_labels : array-like of shape (n_rows,), optional
            Checked labels of a random subset of the rows, missing elsewhere. It needs `noise="estimate"`, and is short
            for `noise=estimate_noise(X, y, true_labels=...)`.

        Returns
        -------
        self : NoiseAwareClassifier
            The fitted model.
        """
        if is_dask(X, y):
            raise InputError("Models are fit in memory. Compute a sample of the rows, and predict on all of them.")
        rule = chosen_rule(self.rule, self.reject_cost)  # refuses a bad one before any training
        check_default_learners(self.embed, self.estimator, "estimator")
        if hasattr(self.estimator, "__sklearn_tags__") and get_tags(self.estimator).input_tags.pairwise:
            raise InputError(
                "estimator takes a precomputed kernel or distance matrix, whose columns the folds cannot split. Pass "
                "the features as X, and give the estimator its kernel or metric by name or as a function."
            )
        self._forget_fit()
        if isinstance(y, Tags):
            refuse_with_tags(true_labels=true_labels)
            fit_tagger(self, checked_features(self, X, reset=True), y, sample_weight=sample_weight, groups=groups)
            return self
        noise = noise_argument(self.noise)
        noise, y = with_votes_combined(
            noise,
            y,
            classes=self.classes,
            true_labels=true_labels,
            confidence=_CONFIDENCE,
            random_state=self.random_state,
        )
        if isinstance(self.noise, str) and not isinstance(noise, str):
            true_labels = None  # they are in the estimate from the votes
        as_passed = y
        y = checked_targets(self, y)
        X = checked_features(self, X, reset=True)
        trusted = self.trusted_labels
        if isinstance(noise, NoiseEstimate):
            trusted = noise.classes[noise.trusted]
        labels = Labelled.read(
            X,
            y,
            classes=named_or_known(self.classes, noise, y),
            sample_weight=sample_weight,
            trusted_labels=trusted,
            groups=groups,
            true_labels=true_labels,
        )
        labels = in_classes_of(noise, labels)
        if labels.answers is not None and not isinstance(noise, str):
            raise InputError("true_labels are used to estimate the noise, so they need noise='estimate'.")
        truth = None
        if not isinstance(noise, str):
            y = as_passed if isinstance(as_passed, pd.Series) else y
            noise = as_declared(noise, self.random_mistakes)
            truth = resolve_noise(noise, X, y, classes=labels.classes, given=labels.given)
        elif labels.answers is None:
            truth = already_mended(X, y, len(labels.classes), has_cap=isinstance(rule, ErrorCap | NeymanPearson))
        check_class_prior(self.class_prior, labels.classes, labels.trusted)
        settings = Settings(
            classes=labels.classes,
            trusted=labels.trusted,
            method="auto",
            confidence=_CONFIDENCE,
            seed=as_seed(self.random_state),
            random_mistakes=self.random_mistakes,
            own_scorer=self.estimator is None,
        )

        X = embedded(X, self.embed, self.n_jobs)
        _log.info("Training on %s rows", f"{len(labels.given):,}")
        with thread_map(self.n_jobs) as run:
            fitted, rows, truth, notices = self._train(X, labels, settings, truth, run)
            self.calibration_, self.held_out_ = correct(truth, labels.classes, rows=rows, sample=fitted.sample)
        in_use = usable(truth)
        self.classes_ = labels.classes
        self.scorer_ = fitted.model
        self.noise_ = to_keep(in_use.noise)
        self.warnings_ = [*unsettled(notices, truth.noise if truth.same_rows else None), *in_use.doubts]
        self._set_rule = None
        for notice in self.warnings_:
            notice.warn()
        self._decision()
        return self

    @property
    def decision_(self) -> Decision:
        """The rule as set on the training rows. It is set anew after the rule or the class prior has changed."""
        self._check_fitted_to_classes()
        return self._decision()

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each true class, under `class_prior` if there is one.

        Labels alone cannot tell mistakes from an outcome that is left to chance, such as a click. For such an outcome
        pass `noise=None`, or the probabilities will be too sure.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features), dict or list of dicts
            Features like those in `fit`. A dict is one row. A Dask collection gives a lazy result.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return self._for_sample(X)._probabilities(X)

    def predict(self, X: Any, *, return_abstained: bool = False) -> Any:
        """A class for every row, by the model's rule.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features), dict or list of dicts
            Features like those in `fit`. A dict is one row. A Dask collection gives lazy results.
        return_abstained : bool, default=False
            Whether to say also where the model abstains.

        Returns
        -------
        labels : ndarray of shape (n_rows,)
            The predicted classes, with the best guess where the model abstains.
        abstained : ndarray of bool of shape (n_rows,)
            True where the label is only a guess. Returned only with `return_abstained`.
        """
        return self._for_sample(X)._labels(X, return_abstained=return_abstained)

    @by_index("X", "sample_weight")
    def estimate_shares(self, X: Any, *, sample_weight: Any = None, confidence: float = 0.95) -> ClassShares:
        """Estimate the share of each true class in a new, unlabelled sample.

        Counting predictions is biased wherever the model makes errors, and badly so for a rare class. This corrects for
        the errors and for the wrong training labels. It does not depend on the rule or on `class_prior`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
            Features like those in `fit`, of rows that the model was not trained on. Of a very large sample, or a Dask
            collection, a random part of up to a million rows is read.
        sample_weight : array-like of shape (n_rows,), optional
            The relative weight of each row.
        confidence : float, default=0.95
            The level of the intervals.

        Returns
        -------
        ClassShares
            The shares with their intervals. It warns if the sample is not a mixture of the training classes.
        """
        self._check_fitted_to_classes()
        check_confidence(confidence)
        size = sample_size(getattr(self, "n_features_in_", 1), len(self.classes_))
        if is_dask(X):
            X, sample_weight = dask_forms().sampled_rows(X, sample_weight, size)
        X = checked_features(self, X, reset=False)
        rows = row_count(X)
        if not rows:
            raise InputError("The sample has no rows, so it has no shares.")
        weight = checked_weights(sample_weight, rows)
        if rows > size:
            chosen = sampled_positions(np.arange(rows), size)
            X = take(X, chosen)
            weight = weight[chosen]
        found = self._shares(self._read(X), weight, confidence, is_whole=rows < size)
        for notice in found.warnings:
            notice.warn()
        return found

    def _train(
        self, X: Any, labels: Labelled, settings: Settings, truth: Truth | None, run: Map
    ) -> tuple[CrossFit, Block, Truth, list[Notice]]:
        """The folds' models, their out-of-fold rows, the noise, which is estimated if it is None, and warnings."""
        learner = settings.learner(self.estimator)
        cv = list(self.cv) if isinstance(self.cv, Iterator) else self.cv  # it may be gone through twice
        score = partial(score_table, X, cv=cv, run=run, raw=self.estimator is not None)
        if truth is not None:
            notices = list(labels.notices)
        else:
            fitted, rows, of_scoring = score(labels, learner)
            to_teach = None if labels.answers is None else X
            truth = estimated(labels, lambda: audit_rows(rows, labels, settings, of_scoring, X=to_teach))
            # An estimate's warnings include the labels' and the scoring's. That it has no signal is said by `usable`.
            notices = [*labels.notices, *of_scoring] if truth.estimate is None else truth.estimate.warnings
            notices = [notice for notice in notices if notice.code != "no_signal"]
            if labels.answers is None:
                return fitted, rows, truth, notices

        # The learners are taught the checked labels, where there are any. The noise is that of the given ones.
        teaching = Teaching.of(truth.estimate, X) if truth.estimate is not None and truth.same_rows else None
        if teaching is not None:
            learner = replace(learner, relabel=teaching.by_fold)
        taught = labels.repaired(truth.noise) if teaching is None else teaching.labels
        fitted, rows, of_scoring = score(labels, learner, taught=taught)
        said = {notice.code for notice in notices}
        notices += [notice for notice in of_scoring if notice.code not in said]
        return fitted, rows, truth, notices

    def _forget_fit(self) -> None:
        """Of these, a fit to tags sets the first, and a fit to classes the others."""
        for name in {"tagger_", "held_out_", "calibration_"} & vars(self).keys():
            delattr(self, name)

    @property
    def _saved_as(self) -> type:
        return Tagger if hasattr(self, "tagger_") else type(self)

    def _check_fitted(self) -> None:
        if not hasattr(self, "held_out_") and not hasattr(self, "tagger_"):
            check_is_fitted(self, "held_out_")  # for scikit-learn's own error

    def _check_fitted_to_classes(self) -> None:
        if hasattr(self, "tagger_"):
            raise _OnlyForClasses("Rules and class shares are for one label a row, and this model was fitted to tags.")
        self._check_fitted()

    def _for_sample(self, X: Any) -> Self:
        """Itself, or with `class_prior="estimate"` a copy that has this sample's shares."""
        if not is_word(self.class_prior, ESTIMATE):
            return self
        return copy(self).set_params(class_prior=self.estimate_shares(X))

    def _read(self, X: Any) -> Any:
        """Checked features, read as the training table was."""
        if not isinstance(self.scorer_, Blend):
            return X
        encoder = self.scorer_.encoder
        # For a few rows, pandas would take longer than the model.
        if row_count(X) <= _FEW_ROWS and (numbers := plain_numbers(X, encoder.plain_numbers)) is not None:
            return numbers
        X, notices = new_table(X, self.scorer_)
        X = embedded_like(X, encoder.pretrained, self.embed, self.n_jobs)
        for notice in [*notices, *(X.notices if isinstance(X, EmbeddedTable) else ())]:
            notice.warn()
        return X

    def _posterior(self, X: Any, *, by_single_folds: bool = False) -> np.ndarray:
        """P(true class | x) under the training shares.

        The mean of the folds' models is the better score. Taking the models in turn gives scores that are distributed
        as the held-out rows' are, which a comparison with those needs.
        """
        rows = np.arange(row_count(X))
        scores = np.empty((len(rows), len(self.classes_)))
        folds = self.scorer_.folds
        parts = [(fold, rows[fold::folds]) for fold in range(folds)] if by_single_folds else [(None, rows)]
        with thread_map(self.n_jobs if len(rows) > _FEW_ROWS else 1) as run:
            for fold, part in parts:
                score_rows(self.scorer_, X, part, fold, scores, run)
        if hasattr(self, "tagger_"):
            return unmixed(scores, self.tagger_.flips)
        posterior = self.calibration_.posterior(scores)
        without_evidence = rows_without_evidence(X)
        if len(without_evidence):
            posterior[without_evidence] = self.held_out_.true_prior
        return posterior

    def _shares(self, X: Any, weight: np.ndarray, confidence: float, *, is_whole: bool) -> ClassShares:
        posterior = self._posterior(X, by_single_folds=True)
        estimator = ShareEstimator(cases=cases_of(self), posterior=posterior, weight=weight, is_whole=is_whole)
        found = estimator.result(confidence)
        if found.warnings or not isinstance(self.scorer_, Blend):
            return found
        enrichment = (found.interval[:, 1] / self.held_out_.true_prior).max()
        far = far_share(self.scorer_, X, most_enrichment=max(enrichment, 1))
        message = f"About {percent(far)} of the rows are unlike any training row. {NOT_A_MIXTURE_ADVICE}"
        return replace(found, warnings=[Notice(NOT_A_MIXTURE, message)]) if far else found

    @by_partition
    def _probabilities(self, X: Any) -> np.ndarray:
        self._check_fitted()
        posterior = self._posterior(self._read(checked_features(self, X, reset=False)))
        return posterior if hasattr(self, "tagger_") else under_prior(posterior, prior_ratio(self))

    @by_partition
    def _labels(self, X: Any, *, return_abstained: bool) -> Any:
        if hasattr(self, "tagger_"):
            refuse_with_tags(rule=self.rule, class_prior=self.class_prior)
            chosen_rule(None, self.reject_cost)  # which refuses a bad cost
            labels, abstained = decide(self.predict_proba(X), self.reject_cost)
        else:
            codes, abstained = self.decision_.apply(self.predict_proba(X))
            labels = self.classes_[codes]
        return (labels, abstained) if return_abstained else labels

    def _decision(self) -> Decision:
        """Set the current rule, unless that is the one that was set last."""
        wanted = _rule_fingerprint(self)
        if self._set_rule is None or self._set_rule.set_for != wanted:
            decision = set_rule(chosen_rule(self.rule, self.reject_cost), cases_of(self))
            self._set_rule = _SetRule(decision=decision, set_for=wanted)
            for notice in rule_notices(self):
                notice.warn()
        return self._set_rule.decision


def sample_size(columns: int, classes: int) -> int:
    return int(np.clip(_MOST_SAMPLE_CELLS / (columns + classes), _LEAST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS))


def sampled_positions(positions: np.ndarray, size: int) -> np.ndarray:
    """The indices of a random `size` of these positions, in order. A sample of samples is the sample of the whole."""
    return np.sort(np.argsort(hashed_uniform(positions, 0))[:size])


def for_sample(model: NoiseAwareClassifier, X: Any) -> NoiseAwareClassifier:
    """The model that predicts X, for callers that need both its probabilities and its decision."""
    return model._for_sample(X)


def rule_notices(model: NoiseAwareClassifier) -> list[Notice]:
    """What to know about a fitted model's rule as it is now set."""
    rule = chosen_rule(model.rule, model.reject_cost)
    return decision_notices(model.decision_, rule, cases_of(model))


def shares_for_use(model: NoiseAwareClassifier) -> np.ndarray | None:
    """The true class shares that a fitted model's `class_prior` stands for, or None for the training rows' own."""
    if model.class_prior is None:
        return None
    noise = model.noise_
    trusted = noise.trusted if isinstance(noise, NoiseEstimate) else trusted_mask(model.trusted_labels, model.classes_)
    return shares_in_use(model.class_prior, model.held_out_, trusted)


def prior_ratio(model: NoiseAwareClassifier) -> np.ndarray:
    """Each true class's share under a fitted model's `class_prior`, over its share of the training rows."""
    shares = shares_for_use(model)
    return np.ones(len(model.classes_)) if shares is None else shares / model.held_out_.true_prior


def cases_of(model: NoiseAwareClassifier) -> Cases:
    """A fitted model's held-out rows, under its class prior."""
    is_own_audit = isinstance(model.noise, str) and getattr(model.noise_, "check", None) is None
    truth = truth_of(model.noise_, len(model.classes_), same_rows=model.held_out_.is_checked or is_own_audit)
    return Cases(held_out=model.held_out_, prior_ratio=prior_ratio(model), truth=truth)


def adopt_decision(model: NoiseAwareClassifier, decision: Decision) -> None:
    """Have a loaded model keep the decision that it was saved with, until its rule or class prior changes."""
    model._set_rule = _SetRule(decision=decision, set_for=_rule_fingerprint(model))


def _rule_fingerprint(model: NoiseAwareClassifier) -> tuple[Any, ...]:
    """Of the values, so that it also shows a dict of costs or shares that was changed in place. Hashing is slow."""
    rule = chosen_rule(model.rule, model.reject_cost)
    values = (
        repr(value) if isinstance(value, float | str | None) else fingerprint(value) for value in vars(rule).values()
    )
    return type(rule), *values, prior_ratio(model).tobytes()
