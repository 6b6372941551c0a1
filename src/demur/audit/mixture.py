"""How much of one sample comes from the same source as another?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from demur._core.errors import InputError, Notice, listed
from demur._core.text import percent, span
from demur.audit.entry_points import estimate_noise
from demur.scoring.features import as_table


@dataclass(frozen=True, eq=False, repr=False)
class MixtureProportion:
    """The largest share of the mixture that can be the component.

    `upper` bounds the true share however the rest of the mixture overlaps the component. `value`, `low` and `high`
    also need the component to stand alone somewhere. `weights` has each mixture row's chance of belonging to the rest,
    so a histogram of the mixture with these weights shows the rest alone.
    """

    value: float
    low: float
    high: float
    upper: float
    weights: np.ndarray
    warnings: list[Notice]

    def to_frame(self) -> pd.DataFrame:
        """The four figures, as one row."""
        return pd.DataFrame([{"value": self.value, "low": self.low, "high": self.high, "upper": self.upper}])

    def __repr__(self) -> str:
        figures = (
            f"About {percent(self.value)} of the mixture is the component ({span(np.array([self.low, self.high]))}), "
            f"and at most {percent(self.upper)}."
        )
        return "\n".join([figures, *(f"Warning ({notice.code}): {notice.message}" for notice in self.warnings)])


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

    The samples take any form that `estimate_noise` does, with the same columns. So do the other arguments.

    >>> rng = np.random.default_rng(0)
    >>> mixture = np.r_[rng.normal(0, 1, 600), rng.normal(4, 1, 1400)]
    >>> round(mixture_proportion(mixture, rng.normal(0, 1, 1500), random_state=0).value, 1)
    0.3
    """
    X, sizes = _stacked(mixture, component)
    found = estimate_noise(
        X,
        np.repeat(["mixture", "component"], sizes),
        method=method,
        scorer=scorer,
        trusted_labels=["component"],
        confidence=confidence,
        random_state=random_state,
        n_jobs=n_jobs,
    )
    if not found.measured[0]:  # nothing tells the samples apart, so all of the mixture could be the component
        return MixtureProportion(1.0, 0.0, 1.0, 1.0, np.zeros(sizes[0]), found.warnings)
    rates = np.array([found.flip_rates[0], *found.flip_rates_interval[0], found.flip_rates_upper[0]])
    value, low, high, upper = np.minimum(rates / np.maximum(1 - rates, 1e-12) * sizes[1] / sizes[0], 1).tolist()
    return MixtureProportion(value, low, high, upper, 1 - found.wrong_probability[: sizes[0]], found.warnings)


def _stacked(mixture: Any, component: Any) -> tuple[Any, list[int]]:
    tables = [as_table(mixture), as_table(component)]
    sizes = [table.shape[0] for table in tables]
    if min(sizes) == 0 or tables[0].shape[1] != tables[1].shape[1]:
        raise InputError(f"mixture and component need rows of the same columns, not {[t.shape for t in tables]}.")
    if any(map(sparse.issparse, tables)):
        return sparse.vstack(list(map(sparse.csr_array, tables)), format="csr"), sizes
    if not isinstance(mixture, pd.DataFrame) or not isinstance(component, pd.DataFrame):
        joined = pd.concat([table.set_axis(tables[0].columns, axis=1) for table in tables], ignore_index=True)
        if isinstance(mixture, pd.DataFrame):
            return joined, sizes
        return (
            joined.iloc[:, 0] if joined.shape[1] == 1 and joined.dtypes.iloc[0].kind == "O" else joined.to_numpy()
        ), sizes
    if odd := set(mixture.columns) ^ set(component.columns):
        raise InputError(f"Only one of mixture and component has the column {listed(odd)}. Give both the same columns.")
    return pd.concat([mixture, component], ignore_index=True), sizes
