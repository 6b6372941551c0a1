"""Any classifier, corrected for wrong labels, with a decision rule that may abstain."""

import logging
from dataclasses import replace
from typing import Any, Self

import numpy as np
from joblib import hash as fingerprint
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from demur._core.abstention import AbstainingMixin
from demur._core.errors import InputError, Notice
from demur._core.on_dask import by_partition, is_dask
from demur._core.sampling import as_seed
from demur._core.threads import thread_map
from demur._core.validation import PerClass, shares_by_class
from demur.audit.from_rows import Settings
from demur.audit.labelled import Labelled
from demur.audit.score_table import score_table
from demur.classifiers.correction import correct
from demur.classifiers.decision import Cases, Decision, shifted
from demur.classifiers.decision_rules import LeastCost, Rule
from demur.classifiers.input_checks import checked_features, checked_targets
from demur.classifiers.noise_source import check_noise
from demur.noise.estimate import NoiseEstimate
from demur.scoring.crossfit import score_rows
from demur.scoring.features import as_table

_log = logging.getLogger("demur")


class NoiseAwareClassifier(AbstainingMixin, ClassifierMixin, BaseEstimator):
    """Probabilities of the true class from wrong labels, and decisions made on them.

    One model is trained for each fold. Their out-of-fold scores give the noise, the calibration and the rule's
    thresholds, and their mean scores new rows. `reject_cost`, `rule` and `class_prior` can be changed after `fit`.

    Parameters
    ----------
    estimator : a scikit-learn classifier or Pipeline. None uses demur's own learners, which take a raw data frame.
    noise : "estimate", a `NoiseModel`, an estimate, or None to trust the labels.
    reject_cost : the price of abstaining, where an error costs 1. Short for `rule=LeastCost(reject_cost=...)`.
    rule : one of `demur.rules`. None is the least error.
    class_prior : the true class shares where the model will be used, if they differ from the training data's.
    trusted_labels : given labels that are always right, as in positive-unlabelled data.
    cv : a number of folds, a splitter or a list of splits.
    random_state : the same seed gives the same model, for any `n_jobs`.
    n_jobs : the number of threads. None uses every core.

    Attributes
    ----------
    classes_ : the sorted classes.
    noise_ : the estimate or `NoiseModel` in use, or None if the labels are trusted.
    decision_ : the rule as set on the data, with a statement of what it promises.
    warnings_ : what `fit` warned about.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(2000) < 0.3
    >>> X = rng.normal(size=(2000, 1)) + 4 * true[:, None]
    >>> given = true & (rng.random(2000) < 0.4)  # most positives are labelled negative
    >>> model = NoiseAwareClassifier(reject_cost=0.1, random_state=0).fit(X, given)
    >>> labels, abstained = model.predict([[0], [2.2], [4]], return_abstained=True)
    >>> labels[[0, 2]].tolist(), abstained.tolist()
    ([False, True], [False, True, False])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        noise: Any = "estimate",
        reject_cost: float | None = None,
        rule: Rule | None = None,
        class_prior: PerClass | None = None,
        trusted_labels: Any = (),
        cv: Any = 5,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.noise = noise
        self.reject_cost = reject_cost
        self.rule = rule
        self.class_prior = class_prior
        self.trusted_labels = trusted_labels
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.estimator).input_tags
        else:
            tags.input_tags = replace(tags.input_tags, sparse=True, allow_nan=True, string=True)
        return tags

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None, true_labels: Any = None) -> Self:
        """Fit the model. `true_labels` holds checked labels of a random subset of rows, missing elsewhere."""
        if is_dask(X, y):
            raise InputError("Models are fit in memory. Compute a sample of the rows, and predict on all of them.")
        check_noise(self.noise)
        self._rule()
        y = checked_targets(self, y)
        X = checked_features(self, X, reset=True)
        trusted = self.trusted_labels
        if isinstance(self.noise, NoiseEstimate):
            trusted = self.noise.classes[self.noise.trusted]
        labels = Labelled.read(
            X, y, sample_weight=sample_weight, trusted_labels=trusted, groups=groups, true_labels=true_labels
        )
        settings = Settings(labels.classes, labels.trusted, "auto", 0.95, as_seed(self.random_state))
        _log.info("Training on %s rows", f"{len(labels.given):,}")
        with thread_map(self.n_jobs) as run:
            raw, taught = self.estimator is not None, replace(labels, given=labels.repaired(self.noise))
            fitted, rows, notices = score_table(X, taught, settings.learner(self.estimator), self.cv, run, raw=raw)
            correction = correct(
                self.noise, replace(rows, given=labels.given), fitted.sample, labels, settings, notices
            )
        self.classes_, self.scorer_ = labels.classes, fitted.model
        self.noise_, self.calibration_, self.held_out_, self.warnings_ = correction
        for notice in self.warnings_:
            notice.warn()
        self.decisions_: dict[str, Decision] = {}
        self._decision()
        return self

    @property
    def decision_(self) -> Decision:
        check_is_fitted(self, "held_out_")
        return self._decision()

    @by_partition
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each true class."""
        check_is_fitted(self, "held_out_")
        X = checked_features(self, X, reset=False)
        X = as_table(X) if self.estimator is None else X
        scores = np.empty((X.shape[0] if hasattr(X, "shape") else len(X), len(self.classes_)))
        with thread_map(self.n_jobs if len(scores) > 500 else 1) as run:
            score_rows(self.scorer_, X, np.arange(len(scores)), None, scores, run)
        return shifted(self.calibration_.posterior(scores), self._shift())

    @by_partition
    def predict(self, X: Any, *, return_abstained: bool = False) -> Any:
        """A class for every row, and with `return_abstained` also a mask of the rows where it is only a guess."""
        codes, abstained = self.decision_.apply(self.predict_proba(X))
        return (self.classes_[codes], abstained) if return_abstained else self.classes_[codes]

    def _rule(self) -> Rule:
        if self.rule is None:
            return LeastCost(reject_cost=self.reject_cost)
        if not isinstance(self.rule, Rule):
            raise InputError(f"rule must be one of demur.rules, such as MinMax(), not {self.rule!r}.")
        if self.reject_cost is None:
            return self.rule
        if isinstance(self.rule, LeastCost) and self.rule.reject_cost is None:
            return replace(self.rule, reject_cost=self.reject_cost)
        raise InputError(f"reject_cost cannot be combined with rule={self.rule!r}. Set one of them to None.")

    def _shift(self) -> np.ndarray:
        if self.class_prior is None:
            return np.ones(len(self.classes_))
        return shares_by_class("class_prior", self.class_prior, self.classes_) / self.held_out_.true_prior

    def _decision(self) -> Decision:
        """Set the current rule, unless that is the one that was set last."""
        rule, shift = self._rule(), self._shift()
        key = fingerprint((rule, shift))
        if (decision := self.decisions_.get(key)) is None:
            decision = rule.decide(Cases(self.held_out_, shift))
            self.decisions_.clear()
            self.decisions_[key] = decision
            if not decision.met:
                Notice("rule_not_met", decision.statement).warn()
        return decision
