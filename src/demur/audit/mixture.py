"""How much of one sample comes from the same source as another?"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors

from demur._core.errors import DemurWarning, InputError, Notice, listed
from demur._core.frames import in_pandas, is_dask
from demur._core.rows import Block, as_seed
from demur._core.summary import Summarised, Summary
from demur._core.text import percent, span
from demur._core.validation import by_index, checked_weights
from demur.audit.estimate import estimate_noise, estimate_noise_from_scores
from demur.audit.from_rows import LEAST_ROWS, diagnose
from demur.audit.scores import SwappedScoresError
from demur.noise.estimate import NoiseEstimate
from demur.noise.rates.evidence import inverse_design_effect, tail_levels
from demur.noise.rates.ranking_statistics import Tails
from demur.scoring.encoder import Encoder
from demur.scoring.features import as_table, evenly_spaced
from demur.scoring.table_reading import training_table

COMPONENT = 0
MIXTURE = 1

_LEAST_KEPT = 1e-12  # a divisor for a flip rate of 1
_LEAST_MARGIN_KEPT = 0.5  # of an interval's margin, since a difference of two variances is itself unsure
# A scorer that has found nothing is taken to rank at least three quarters of any rest above the component's median.
# Counting above that median then finds half of the rest's share.
_FOUND_BY_A_BLIND_SCORER = 0.5

_NEIGHBOURS = 5
# These bound the time of the search for them.
_MOST_ROWS_BY_REMOTENESS = 200_000
_MOST_REFERENCE_ROWS = 5_000

# A mixture that is nearly all component, and a component that is pure, are no cause for a warning here.
_EXPECTED_OF_SAMPLES = ("nearly_independent",)
_NO_SIGNAL = Notice(
    "no_signal",
    "Nothing tells the samples apart, so all of the mixture could be the component. The interval's low end is a rough "
    "limit on a rest that these columns would show. A rest that looks like the component could be of any size.",
)
_ASSUMPTIONS = (
    "This assumes that the component's own sample is like its rows in the mixture and, except for the bound, that it "
    "stands alone somewhere."
)


@dataclass(frozen=True, eq=False, repr=False)
class MixtureProportion(Summarised):
    """The largest share of the mixture that can be the component, as `mixture_proportion` gives it.

    `upper` bounds the true share however the rest of the mixture overlaps the component. `value`, `low` and `high`
    also need the component to stand alone somewhere, that is, where the rest has no rows.

    Attributes
    ----------
    value : float
        The estimate, from 0 to 1.
    low, high : float
        The ends of its interval.
    upper : float
        An upper confidence bound that does not need the component to stand alone.
    weights : ndarray of shape (n_mixture_rows,)
        Each mixture row's chance of belonging to the rest, given its features. A histogram with these weights shows the
        rest alone only for a quantity that is one of the features, or a function of them.
    warnings : list of Notice
        What to know before acting on the figures.
    sweights : ndarray of shape (n_mixture_rows,) or None
        The sWeights of the rest, some of them negative. A histogram with these weights shows the rest alone for a
        quantity that is independent of the features within the component and within the rest. A bin's standard error
        is the root of the sum of their squares. It is None in a result that was saved without them.

    Examples
    --------
    >>> import numpy as np
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> mixture = np.concatenate([rng.normal(0, 1, 600), rng.normal(4, 1, 1400)])
    >>> share = demur.mixture_proportion(mixture, rng.normal(0, 1, 1500), random_state=0)
    >>> share.low < 0.3 < share.high
    True
    >>> round(np.average(mixture, weights=share.weights))  # the mean of the rest
    4
    """

    value: float
    low: float
    high: float
    upper: float
    weights: np.ndarray
    warnings: list[Notice]
    sweights: np.ndarray | None = None

    def to_frame(self) -> pd.DataFrame:
        """The four figures, as one row.

        Returns
        -------
        DataFrame
            With the columns `value`, `low`, `high` and `upper`.
        """
        return pd.DataFrame([{"value": self.value, "low": self.low, "high": self.high, "upper": self.upper}])

    def _summary(self) -> Summary:
        figures = (
            f"About {percent(self.value)} of the mixture is the component ({span(np.array([self.low, self.high]))}), "
            f"and at most {percent(self.upper)}."
        )
        return Summary(headline=figures, notes=[_ASSUMPTIONS], warnings=self.warnings)


@by_index("mixture", "mixture_weight")
@by_index("component", "component_weight")
def mixture_proportion(
    mixture: Any,
    component: Any,
    *,
    mixture_weight: Any = None,
    component_weight: Any = None,
    method: str = "auto",
    scorer: Any = None,
    confidence: float = 0.95,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> MixtureProportion:
    """Estimate kappa in mixture = kappa * component + (1 - kappa) * rest, from a sample of each.

    The two samples are labelled by where they came from, and the component's label is trusted. The component's rows
    inside the mixture are then wrong labels, and `estimate_noise` counts them. The interval takes the samples' sizes as
    fixed.

    Parameters
    ----------
    mixture : array-like, DataFrame, sparse matrix or sequence of str
        A sample of the mixture, in any form that `estimate_noise` takes for `X`.
    component : array-like, DataFrame, sparse matrix or sequence of str
        A pure sample of the component, with the same columns.
    mixture_weight, component_weight : array-like of shape (n_rows,), optional
        The relative weight of each row within its sample. The result's `weights` and `sweights` leave these out, so
        multiply by them for a histogram.
    method : str, default="auto"
        How the rate is read off the scores, as in `estimate_noise`.
    scorer : classifier, optional
        A scikit-learn classifier that tells the samples apart, in place of demur's own.
    confidence : float, default=0.95
        The level of the interval and of the upper bound.
    random_state : int, Generator or RandomState, optional
        A whole number makes the result repeatable.
    n_jobs : int, optional
        The number of threads, as in `estimate_noise`.

    Returns
    -------
    MixtureProportion
        Kappa, with its interval and upper bound, and a weight for each row of the mixture.

    Raises
    ------
    InputError
        If a sample is empty, or the two have different columns.

    References
    ----------
    .. [1] G. Blanchard, M. Flaska, G. Handy, S. Pozzi and C. Scott, "Classification with asymmetric label noise:
       consistency and maximal denoising", Electronic Journal of Statistics 10(2), 2016.
    .. [2] M. Pivk and F. R. Le Diberder, "sPlot: a statistical tool to unfold data distributions", Nuclear Instruments
       and Methods A 555, 2005.

    Examples
    --------
    >>> import numpy as np
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> mixture = np.concatenate([rng.normal(0, 1, 600), rng.normal(4, 1, 1400)])
    >>> round(demur.mixture_proportion(mixture, rng.normal(0, 1, 1500), random_state=0).value, 1)
    0.3
    """
    X, sizes = stacked({"mixture": mixture, "component": component})
    weight = stacked_weights({"mixture_weight": mixture_weight, "component_weight": component_weight}, sizes)
    sample = np.repeat(["mixture", "component"], sizes)
    options: dict[str, Any] = {
        "method": method,
        "sample_weight": weight,
        "trusted_labels": ["component"],
        "confidence": confidence,
        "random_state": as_seed(random_state),
    }
    with warnings.catch_warnings(action="ignore", category=DemurWarning):  # those that apply are raised below
        estimate = estimate_noise(X, sample, scorer=scorer, n_jobs=n_jobs, **options)
        if scorer is None and method == "auto" and not estimate.measured.any():
            estimate = _by_remoteness(estimate, X, sample, options)
    notices = [
        _NO_SIGNAL if notice.code == _NO_SIGNAL.code else notice
        for notice in estimate.warnings
        if notice.code not in _EXPECTED_OF_SAMPLES
    ]
    for notice in notices:
        notice.warn()

    figures = mixture_figures(estimate)
    chances, sweights = _weights_of_the_rest(estimate, rest_share=1 - figures.value)
    return MixtureProportion(**figures._asdict(), weights=chances, sweights=sweights, warnings=notices)


def stacked(samples: Mapping[str, Any]) -> tuple[Any, list[int]]:
    """One sample above the other, in the form that the first came in, and the rows of each.

    The keys are what a message calls the samples.
    """
    if is_dask(*samples.values()):
        raise InputError("Samples are compared in memory. Compute them, or a random part of each, first.")
    frames = [in_pandas(sample) for sample in samples.values()]
    tables = [as_table(frame) for frame in frames]
    sizes = [table.shape[0] for table in tables]
    names = " and ".join(samples)
    if min(sizes) == 0 or len({table.shape[1] for table in tables}) > 1:
        raise InputError(f"{names} need rows of the same columns, not {[table.shape for table in tables]}.")
    if any(sparse.issparse(table) for table in tables):
        return sparse.vstack([sparse.csr_array(table) for table in tables], format="csr"), sizes

    if all(isinstance(frame, pd.DataFrame) for frame in frames):  # columns are matched by name
        columns = [set(frame.columns) for frame in frames]
        odd = set.union(*columns) - set.intersection(*columns)
        if odd:
            raise InputError(f"Only some of {names} have the column {listed(odd)}. Give each the same columns.")
        return pd.concat(frames, ignore_index=True), sizes

    joined = pd.concat([table.set_axis(tables[0].columns, axis=1) for table in tables], ignore_index=True)
    if isinstance(frames[0], pd.DataFrame):
        return joined, sizes
    is_text = joined.shape[1] == 1 and joined.dtypes.iloc[0].kind == "O"
    return (joined.iloc[:, 0] if is_text else joined.to_numpy()), sizes


def stacked_weights(weights: Mapping[str, Any], sizes: list[int]) -> np.ndarray:
    """Each sample's weights, scaled to average 1, since they only say how its own rows compare."""
    parts = []
    for (name, values), size in zip(weights.items(), sizes, strict=True):
        try:
            checked = checked_weights(values, size)
        except InputError as error:
            raise InputError(str(error).replace("sample_weight", name)) from error
        parts.append(checked / checked.mean())
    return np.concatenate(parts)


class Proportion(NamedTuple):
    value: float
    low: float
    high: float
    upper: float


def mixture_figures(found: NoiseEstimate) -> Proportion:
    """The component's rows in the mixture are the wrong labels of its class."""
    table = found._rows.total(found._bins.count)[MIXTURE] * inverse_design_effect(found._rows)
    tails = Tails.of(table[table.sum(axis=1) > 0], MIXTURE)
    rate = found._evidence.by_class[COMPONENT]
    if not rate.measured:
        return Proportion(value=1.0, low=_limit_without_signal(tails, found.confidence), high=1.0, upper=1.0)

    rates = np.array([found.flip_rates[COMPONENT], *found.flip_rates_interval[COMPONENT], rate.upper])
    odds = rates / np.maximum(1 - rates, _LEAST_KEPT)
    value, low, high, upper = odds * tails.component[-1] / tails.mixture[-1]
    if found.method == "auto":
        if rate.proportions is None:
            low, high = (_at_fixed_sizes(end, value, tails, found.confidence) for end in (low, high))
        else:
            value = np.interp(0.5, rate.levels, rate.proportions)
            low, high = np.interp(tail_levels(found.confidence), rate.levels, rate.proportions)
        bound = tails.upper_bound((1 - found.confidence) / 2)
        value = min(value, bound)
        is_in_doubt = bound == 1 and rate.proportions is None  # only a slope that may be chance shows any rest
        high = 1.0 if is_in_doubt else min(high, bound)
        upper = max(min(upper, bound), high)
    return Proportion(*np.clip([value, min(low, value), high, max(upper, value)], 0, 1).tolist())


def _at_fixed_sizes(end: float, value: float, tails: Tails, confidence: float) -> float:
    """An end of the interval, without the part of its margin that random sizes would cause."""
    if end <= 0 or value <= 0:
        return end
    margin = np.log(end / value)
    from_sizes = ndtri((1 + confidence) / 2) ** 2 * tails.size_variance
    kept = np.sqrt(max(margin**2 - from_sizes, (_LEAST_MARGIN_KEPT * margin) ** 2))
    return float(value * np.exp(np.sign(margin) * kept))


def _limit_without_signal(tails: Tails, confidence: float) -> float:
    """The least proportion at which the rest could have gone unseen."""
    half = tails.holding(0.5)
    if tails.component_share[half] >= 1:  # the scores are all tied, so the scorer had too few rows to try
        return 0.0
    excess = max(1 - tails.proportion[half], 0) + ndtri((1 + confidence) / 2) * tails.standard_error[half]
    return float(max(1 - excess / _FOUND_BY_A_BLIND_SCORER, 0))


def _by_remoteness(blind: NoiseEstimate, X: Any, sample: np.ndarray, options: dict[str, Any]) -> NoiseEstimate:
    """A few rows are too few for the learners to find, but may still lie far from every row of the component."""
    if blind.label_counts.min() < LEAST_ROWS or len(sample) > _MOST_ROWS_BY_REMOTENESS:
        return blind
    distance = _remoteness(training_table(X)[0], sample == "component")
    try:
        second = estimate_noise_from_scores(rankdata(distance), sample, **options)
    except SwappedScoresError:  # the mixture is the more compact
        return blind
    if second._evidence.by_class[COMPONENT].proportions is None:
        return blind
    of_the_scores = set(diagnose(blind))
    of_the_table = [notice for notice in blind.warnings if notice not in of_the_scores]
    return replace(second, _notices=(*of_the_table, *second._notices))


def _remoteness(X: Any, is_reference: np.ndarray) -> np.ndarray:
    """Each row's mean distance to its nearest reference rows, leaving out the row itself."""
    design = Encoder.fit(X).transform(X).design
    reference = np.flatnonzero(is_reference)
    reference = reference[evenly_spaced(len(reference), _MOST_REFERENCE_ROWS)]
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(reference) - 1)).fit(design[reference])
    distances = search.kneighbors(design)[0]
    distances[reference] = search.kneighbors()[0]
    return distances.mean(axis=1)


def _weights_of_the_rest(found: NoiseEstimate, *, rest_share: float) -> tuple[np.ndarray, np.ndarray]:
    """For the mixture's rows, the chance of belonging to the rest, and the sWeight.

    The sWeight is the linear function of that chance whose mean is 0 over the component and 1 over the rest. Both
    means are measured, so the weights stay unbiased where the chances are badly calibrated.
    """
    rows = cast(Block, found._rows)
    in_mixture = rows.given == MIXTURE
    if rest_share == 0:
        return np.zeros(in_mixture.sum()), np.zeros(in_mixture.sum())
    as_if_in_mixture = replace(rows, given=np.full(len(rows), MIXTURE))
    chance = found._calibration.posterior_given_label(as_if_in_mixture)[:, MIXTURE]
    excess = chance[in_mixture] - np.average(chance[~in_mixture], weights=rows.weight[~in_mixture])
    mean_excess = np.average(excess, weights=rows.weight[in_mixture])
    return chance[in_mixture], rest_share * excess / mean_excess if mean_excess > 0 else np.zeros(len(excess))
