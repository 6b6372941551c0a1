"""What are these samples made of, if each is a different mixture of the same two classes?

A table of counts by sample and by cell has rank 2 if they are. Correspondence analysis gives the test, and its first
axis is a linear function of each sample's share of a class.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from demur._core.errors import DemurWarning, InputError, Notice, listed, quoted
from demur._core.rows import as_seed
from demur._core.summary import Summarised, Summary
from demur._core.text import percent, span
from demur._core.validation import aligned, check_confidence
from demur.audit.estimate import estimate_noise
from demur.audit.from_rows import LEAST_ROWS
from demur.audit.mixture import stacked, stacked_weights
from demur.audit.run_conditions import without_run_conditions
from demur.classifiers.noise_aware import NoiseAwareClassifier, cases_of
from demur.classifiers.shares.estimator import ABOUT_THESE_ROWS, ClassShares, ShareEstimator
from demur.noise.rates.ranking_statistics import CROSS_FITTING_INFLATION
from demur.scoring.features import take

_FIRST_AXIS_LEVELS = np.array([0.02, 0.25, 0.5, 0.75, 0.98])
_SECOND_AXIS_LEVELS = np.array([0.05, 0.5, 0.95])
_LEAST_EXPECTED = 5  # rows of the smallest sample in a cell; smaller cells are pooled

MOST_SAMPLES = 100
_MISFIT_LEVEL = 0.01
# Two close mixtures are nearly independent of the class, and a lack of signal has a warning of its own here.
_EXPECTED_OF_SAMPLES = ("nearly_independent", "noise_not_estimated")
_ASSUMPTIONS = (
    "This assumes that each class looks the same in every sample, and stands alone somewhere. Class 0 is the one that "
    "the first sample has more of than the samples have together."
)
_NO_SIGNAL = Notice(
    "no_signal",
    "Nothing tells the samples apart, so their shares are unknown, and the values mean nothing. Add a sample with "
    "another mix, or features that tell the classes apart.",
)
_MORE_SHAPES = Notice(
    "not_a_mixture",
    "Two shapes do not explain all the samples, so the shares may be far off. A sample may hold a third class, or a "
    "feature may differ between runs. Leave out such a feature, or audit the samples as classes of their own.",
)


class Shapes(NamedTuple):
    place: np.ndarray  # of each sample on the first axis
    p_value: float  # of two shapes explaining every sample; NaN if the rows are too few to tell


def sample_shapes(scores: np.ndarray, sample: np.ndarray, weight: np.ndarray) -> Shapes:
    """`scores` has each row's out-of-fold P(sample | x), and `sample` the one that it is from."""
    samples = scores.shape[1]
    cells = _cells(scores)
    width = cells.max() + 1
    counts = np.bincount(sample * width + cells, weight, samples * width).reshape(samples, width)
    rows_per_weight = np.bincount(sample, weight) / np.bincount(sample, weight**2)
    counts = _without_small_cells(counts * rows_per_weight[:, None])

    sizes = counts.sum(axis=1)
    expected = np.outer(sizes, counts.sum(axis=0)) / counts.sum()
    axes, singular_values, _ = np.linalg.svd((counts - expected) / np.sqrt(expected), full_matrices=False)
    freedom = (samples - 2) * (counts.shape[1] - 2)
    beyond_first_axis = (singular_values[1:] ** 2).sum() / CROSS_FITTING_INFLATION**2
    p_value = chdtrc(freedom, beyond_first_axis) if freedom > 0 else np.nan
    return Shapes(place=axes[:, 0] / np.sqrt(sizes), p_value=float(p_value))


def opposite_ends(place: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each sample 0 or 1, for the two pools that differ most significantly, or -1 if it would only dilute them.

    The first sample is nearer to pool 0 than the samples are on average.
    """
    if place[0] > np.average(place, weights=sizes):
        place = -place
    order = np.argsort(place, kind="stable")
    low_rows = sizes[order].cumsum()
    high_rows = sizes[order[::-1]].cumsum()
    low_means = (place * sizes)[order].cumsum() / low_rows
    high_means = (place * sizes)[order[::-1]].cumsum() / high_rows
    contrast = (high_means - low_means[:, None]) ** 2 / (1 / low_rows[:, None] + 1 / high_rows)
    taken = np.arange(1, len(order) + 1)
    contrast[taken[:, None] + taken > len(order)] = -1  # no sample is in both pools
    last_low, last_high = np.unravel_index(contrast.argmax(), contrast.shape)
    pools = np.full(len(order), -1)
    pools[order[: last_low + 1]] = 0
    pools[order[::-1][: last_high + 1]] = 1
    return pools


def _cells(scores: np.ndarray) -> np.ndarray:
    """Slices along the scores' first principal axis, each cut along the second, where a third shape would show."""
    centred = (scores - scores.mean(axis=0)) / np.sqrt(scores.mean(axis=0))
    _, axes = np.linalg.eigh(centred.T @ centred)
    first, second = (centred @ axes[:, [-1, -2]]).T
    slices = np.searchsorted(np.quantile(first, _FIRST_AXIS_LEVELS), first)
    ranks = pd.Series(second).groupby(slices).rank(pct=True).to_numpy()
    return slices * (len(_SECOND_AXIS_LEVELS) + 1) + np.searchsorted(_SECOND_AXIS_LEVELS, ranks)


def _without_small_cells(counts: np.ndarray) -> np.ndarray:
    expected = counts.sum(axis=0) * counts.sum(axis=1).min() / counts.sum()
    small = expected < _LEAST_EXPECTED
    pooled = np.column_stack([counts[:, ~small], counts[:, small].sum(axis=1)])
    return pooled[:, pooled.any(axis=0)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class UnmixedSamples(Summarised):
    """Each sample's share of two classes, as `unmix_samples` gives it.

    The classes have no names. Class 0 is the one that the first sample has more of than the samples have together.

    Attributes
    ----------
    samples : list
        The samples' keys in a dict, or their positions in a list.
    shares : ndarray of shape (n_samples, 2)
        Each sample's share of each class.
    shares_interval : ndarray of shape (n_samples, 2, 2)
        The low and high ends of each share of these very rows, on the last axis.
    confidence : float
        The level of the intervals.
    p_value : float
        Of the test that two shapes explain every sample. It is NaN for two samples, which two shapes always explain.
    model : NoiseAwareClassifier
        A fitted classifier of the classes 0 and 1. Its `class_prior` is their mix in all the samples together.
    warnings : list of Notice
        What to know before acting on the figures.

    Examples
    --------
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> runs = [rng.normal(size=800) + 6 * (np.arange(800) < count) for count in (80, 720)]
    >>> demur.unmix_samples(runs, random_state=0).shares.round(1).tolist()
    [[0.9, 0.1], [0.1, 0.9]]
    """

    samples: list[Any]
    shares: np.ndarray
    shares_interval: np.ndarray
    confidence: float
    p_value: float
    model: NoiseAwareClassifier
    warnings: list[Notice]

    def to_frame(self) -> pd.DataFrame:
        """The shares as a table.

        Returns
        -------
        DataFrame
            Indexed by sample and class, with the columns `value`, `low` and `high`.
        """
        index = pd.MultiIndex.from_product([pd.Index(self.samples, tupleize_cols=False), [0, 1]])
        low, high = self.shares_interval.reshape(-1, 2).T
        return pd.DataFrame(
            {"value": self.shares.ravel(), "low": low, "high": high}, index.set_names(["sample", "class"])
        )

    def _summary(self) -> Summary:
        columns = {
            f"class {k}": [
                f"{percent(share)} ({span(interval)})"
                for share, interval in zip(self.shares[:, k], self.shares_interval[:, k], strict=True)
            ]
            for k in (0, 1)
        }
        if np.isnan(self.p_value):
            footing = f"{_ASSUMPTIONS} Whether two shapes suffice was not tested, which takes three samples or more."
        else:
            verdict = "explain" if self.p_value >= _MISFIT_LEVEL else "do not explain"
            footing = f"Two shapes {verdict} the samples (p = {self.p_value:.2g}). {_ASSUMPTIONS}"
        return Summary(
            headline="Each sample's share of two classes.",
            tables=[pd.DataFrame(columns, index=pd.Index(list(map(str, self.samples)), name="sample"))],
            notes=[f"The intervals are at {100 * self.confidence:g}%. {footing}", ABOUT_THESE_ROWS],
            warnings=self.warnings,
        )


def unmix_samples(
    samples: Any,
    *,
    sample_weights: Any = None,
    confidence: float = 0.95,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> UnmixedSamples:
    """Estimate each sample's share of two classes, of which there is no pure sample, and train a classifier of them.

    The samples are put in order between the two classes. Those at either end are pooled and serve as noisy labels,
    and the classifier that they train gives every sample's shares. A column that alone tells samples apart, such as a
    temperature that differs between runs, is left out.

    Parameters
    ----------
    samples : list or dict
        From 2 to 100 samples with the same columns, each in any form that `estimate_noise` takes for `X`.
    sample_weights : list or dict, optional
        For each sample, None or the relative weight of each of its rows.
    confidence : float, default=0.95
        The level of the intervals.
    random_state : int, Generator or RandomState, optional
        The same seed gives the same result.
    n_jobs : int, optional
        The number of threads. None uses every core.

    Returns
    -------
    UnmixedSamples
        The shares with their intervals, the test that two shapes explain the samples, and the classifier.

    Raises
    ------
    InputError
        If there are too few or too many samples, if one has fewer than 20 rows, or if their columns differ.

    Examples
    --------
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> runs = [rng.normal(size=800) + 6 * (np.arange(800) < count) for count in (80, 400, 720)]
    >>> mixed = demur.unmix_samples(runs, random_state=0)
    >>> mixed.shares[:, 1].round(1).tolist(), mixed.model.predict([[0], [6]]).tolist()
    ([0.1, 0.5, 0.9], [0, 1])
    """
    check_confidence(confidence)
    named = _named("samples", samples)
    X, sizes = stacked({f"sample {quoted(name)}": rows for name, rows in named.items()})
    small = [name for name, size in zip(named, sizes, strict=True) if size < LEAST_ROWS]
    if small:
        raise InputError(f"The sample {listed(small)} has fewer than {LEAST_ROWS} rows. Merge it, or leave it out.")
    weight = stacked_weights(_weights_of(named, sample_weights), sizes)

    options: dict[str, Any] = {"random_state": as_seed(random_state), "n_jobs": n_jobs}
    sample = np.repeat(np.arange(len(sizes)), sizes)
    X, notices = without_run_conditions(X, sample)
    with warnings.catch_warnings(action="ignore", category=DemurWarning):  # those that apply are raised below
        shapes = _shapes(X, sample, weight, options)
        pools = opposite_ends(shapes.place, np.array(sizes))
        pooled = np.flatnonzero(pools[sample] >= 0)
        model = NoiseAwareClassifier(random_mistakes=True, **options)
        model.fit(take(X, pooled), pools[sample[pooled]], sample_weight=weight[pooled])
        found = [
            _held_out_shares(model, sample[pooled] == at, confidence)
            if pool >= 0
            else model.estimate_shares(
                take(X, np.flatnonzero(sample == at)), sample_weight=weight[sample == at], confidence=confidence
            )
            for at, pool in enumerate(pools)
        ]
    shares = np.array([one.value for one in found])
    intervals = np.array([one.interval for one in found])
    notices += [notice for notice in model.warnings_ if notice.code not in _EXPECTED_OF_SAMPLES]
    if model.noise_ is None or (intervals == [0, 1]).all():
        intervals[:] = [0, 1]
        notices.append(_NO_SIGNAL)
    else:
        model.set_params(class_prior=np.average(shares, axis=0, weights=sizes))
    if shapes.p_value < _MISFIT_LEVEL:
        notices.append(_MORE_SHAPES)
    for notice in notices:
        notice.warn()
    return UnmixedSamples(
        samples=list(named),
        shares=shares,
        shares_interval=intervals,
        confidence=confidence,
        p_value=shapes.p_value,
        model=model,
        warnings=notices,
    )


def _named(argument: str, items: Any) -> dict[Any, Any]:
    is_stack = isinstance(items, np.ndarray) and items.ndim == 3
    if not (isinstance(items, Mapping | list | tuple) or is_stack):
        kind = type(items).__name__
        raise InputError(f"{argument} must be a list or a dict with an entry for each sample, not a {kind}.")
    if not 2 <= len(items) <= MOST_SAMPLES:
        raise InputError(f"{argument} needs from 2 to {MOST_SAMPLES} entries, not {len(items):,}.")
    return dict(items) if isinstance(items, Mapping) else dict(enumerate(items))


def _weights_of(samples: dict[Any, Any], sample_weights: Any) -> dict[str, Any]:
    weights = dict.fromkeys(samples) if sample_weights is None else _named("sample_weights", sample_weights)
    if weights.keys() != samples.keys():
        raise InputError(f"sample_weights needs an entry for each of {listed(samples)}, not for {listed(weights)}.")
    matched = {name: aligned({"samples": rows, "sample_weights": weights[name]}) for name, rows in samples.items()}
    return {f"sample_weights[{quoted(name)}]": both["sample_weights"] for name, both in matched.items()}


def _shapes(X: Any, sample: np.ndarray, weight: np.ndarray, options: dict[str, Any]) -> Shapes:
    if sample.max() == 1:
        return Shapes(place=np.arange(2.0), p_value=np.nan)
    return sample_shapes(estimate_noise(X, sample, sample_weight=weight, **options).scores, sample, weight)


def _held_out_shares(model: NoiseAwareClassifier, in_sample: np.ndarray, confidence: float) -> ClassShares:
    """Of the training rows in this mask, from their out-of-fold scores."""
    held_out = model.held_out_
    kept = in_sample[held_out.rows.position]
    estimator = ShareEstimator(
        cases=cases_of(model),
        posterior=held_out.posterior[kept],
        weight=held_out.rows.weight[kept],
        is_whole=kept.sum() == in_sample.sum(),
    )
    return estimator.result(confidence)
