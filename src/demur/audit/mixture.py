"""How much of one sample comes from the same source as another?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from demur._core.errors import InputError, Notice, listed
from demur._core.frames import in_pandas
from demur._core.text import percent, span
from demur.audit.entry_points import estimate_noise
from demur.scoring.features import as_table

_LEAST_KEPT = 1e-12  # a divisor for a flip rate of 1
_ASSUMPTIONS = (
    "This assumes that the component's own sample is like its rows in the mixture and, except for the bound, that it "
    "stands alone somewhere."
)


@dataclass(frozen=True, eq=False, repr=False)
class MixtureProportion:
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
        Each mixture row's chance of belonging to the rest. A histogram of the mixture with these weights shows the
        rest alone.
    warnings : list of Notice
        What to know before acting on the figures.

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

    def to_frame(self) -> pd.DataFrame:
        """The four figures, as one row.

        Returns
        -------
        DataFrame
            With the columns `value`, `low`, `high` and `upper`.
        """
        return pd.DataFrame([{"value": self.value, "low": self.low, "high": self.high, "upper": self.upper}])

    def __repr__(self) -> str:
        figures = (
            f"About {percent(self.value)} of the mixture is the component ({span(np.array([self.low, self.high]))}), "
            f"and at most {percent(self.upper)}."
        )
        warnings = [f"Warning ({notice.code}): {notice.message}" for notice in self.warnings]
        return "\n".join([figures, _ASSUMPTIONS, *warnings])


def mixture_proportion(
    mixture: Any,
    component: Any,
    *,
    method: str = "auto",
    scorer: Any = None,
    confidence: float = 0.95,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> MixtureProportion:
    """Estimate kappa in mixture = kappa * component + (1 - kappa) * rest, from a sample of each.

    The two samples are labelled by where they came from, and the component's label is trusted. The component's rows
    inside the mixture are then wrong labels, and `estimate_noise` counts them.

    Parameters
    ----------
    mixture : array-like, DataFrame, sparse matrix or sequence of str
        A sample of the mixture, in any form that `estimate_noise` takes for `X`.
    component : array-like, DataFrame, sparse matrix or sequence of str
        A pure sample of the component, with the same columns.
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

    Examples
    --------
    >>> import numpy as np
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> mixture = np.concatenate([rng.normal(0, 1, 600), rng.normal(4, 1, 1400)])
    >>> round(demur.mixture_proportion(mixture, rng.normal(0, 1, 1500), random_state=0).value, 1)
    0.3
    """
    X, (mixture_rows, component_rows) = _stacked(mixture, component)
    found = estimate_noise(
        X,
        np.repeat(["mixture", "component"], [mixture_rows, component_rows]),
        method=method,
        scorer=scorer,
        trusted_labels=["component"],
        confidence=confidence,
        random_state=random_state,
        n_jobs=n_jobs,
    )
    # Classes are sorted, so the component is class 0.
    if not found.measured[0]:  # nothing tells the samples apart, so all of the mixture could be the component
        return MixtureProportion(
            value=1.0, low=0.0, high=1.0, upper=1.0, weights=np.zeros(mixture_rows), warnings=found.warnings
        )

    def proportion(flip_rate: float) -> float:
        """The rate's odds are the component's rows in the mixture, for each row in its own sample."""
        odds = flip_rate / max(1 - flip_rate, _LEAST_KEPT)
        return float(min(odds * component_rows / mixture_rows, 1))

    low_rate, high_rate = found.flip_rates_interval[0]
    return MixtureProportion(
        value=proportion(found.flip_rates[0]),
        low=proportion(low_rate),
        high=proportion(high_rate),
        upper=proportion(found.flip_rates_upper[0]),
        weights=1 - found.wrong_probability[:mixture_rows],
        warnings=found.warnings,
    )


def _stacked(mixture: Any, component: Any) -> tuple[Any, list[int]]:
    """One sample above the other, in the form that the mixture came in, and the rows of each."""
    mixture = in_pandas(mixture)
    component = in_pandas(component)
    tables = [as_table(mixture), as_table(component)]
    sizes = [table.shape[0] for table in tables]
    if min(sizes) == 0 or tables[0].shape[1] != tables[1].shape[1]:
        shapes = [table.shape for table in tables]
        raise InputError(f"mixture and component need rows of the same columns, not {shapes}.")
    if any(sparse.issparse(table) for table in tables):
        return sparse.vstack([sparse.csr_array(table) for table in tables], format="csr"), sizes

    if isinstance(mixture, pd.DataFrame) and isinstance(component, pd.DataFrame):  # columns are matched by name
        odd = set(mixture.columns) ^ set(component.columns)
        if odd:
            raise InputError(
                f"Only one of mixture and component has the column {listed(odd)}. Give both the same columns."
            )
        return pd.concat([mixture, component], ignore_index=True), sizes

    joined = pd.concat([table.set_axis(tables[0].columns, axis=1) for table in tables], ignore_index=True)
    if isinstance(mixture, pd.DataFrame):
        return joined, sizes
    is_text = joined.shape[1] == 1 and joined.dtypes.iloc[0].kind == "O"
    return (joined.iloc[:, 0] if is_text else joined.to_numpy()), sizes
