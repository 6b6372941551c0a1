"""How far a sparse model's choice of features depends on which rows it happened to get."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from demur._core.summary import Summarised, Summary

_MOST_FEATURES_SHOWN = 15


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SelectionStability(Summarised):
    """How often each feature is selected on random halves of the rows. `RejectSVC.selection_stability` returns it.

    The frequencies are those of stability selection [1]_, at the model's own `alpha`, over complementary pairs of
    halves [2]_. They describe these rows, and are no p-values: a feature that matches the labels by luck does so in
    many halves. The bound on false selections in [1]_ is not given, since it needs exchangeable irrelevant features
    and a penalty that was not chosen on the same rows. Features that stand in for each other share their frequency.

    Attributes
    ----------
    features : DataFrame
        Indexed by name, most frequent first, with each feature that the model or any half selected. `coef` is the
        model's own coefficient, and `frequency` the share of halves that selected it. `sign_agreement` is the share of
        those that gave it the model's sign, or the commoner sign if the model left it out.
    index : float
        The stability index of [3]_: 1 if all halves select the same features, and about 0 if they pick at random. It
        is NaN if all halves select nothing, or everything. Halves overlap, so even pure noise gives a little over 0.
    sizes : ndarray of shape (subsamples,)
        How many features each half selected.

    References
    ----------
    .. [1] N. Meinshausen and P. Buehlmann (2010). Stability selection. JRSS B 72(4).
    .. [2] R. Shah and R. Samworth (2013). Variable selection with error control: another look at stability selection.
       JRSS B 75(1).
    .. [3] S. Nogueira, K. Sechidis and G. Brown (2018). On the stability of feature selection algorithms. JMLR 18(174).

    Examples
    --------
    >>> from demur import RejectSVC
    >>> X = np.random.default_rng(0).normal(size=(200, 10))
    >>> y = X[:, 3] > 0
    >>> stability = RejectSVC(alpha=0.4, threshold=0.5).fit(X, y).selection_stability(X, y, n_subsamples=10)
    >>> stability.features["frequency"].to_dict(), stability.index
    ({'x3': 1.0}, 1.0)
    """

    features: pd.DataFrame
    index: float
    sizes: np.ndarray

    def _summary(self) -> Summary:
        shown = self.features.head(_MOST_FEATURES_SHOWN)
        table = pd.DataFrame(
            {
                "coefficient": shown["coef"].map("{:+.3g}".format).mask(shown["coef"] == 0, "0"),
                "selected in": shown["frequency"].map("{:.0%}".format),
                "same sign": shown["sign_agreement"].map("{:.0%}".format, na_action="ignore").fillna(""),
            }
        )
        rest = f" These are the most frequent of {len(self.features):,}." if len(shown) < len(self.features) else ""
        return Summary(
            headline=stability_statement(self),
            tables=[table] if len(table) else [],
            notes=[f"The frequencies describe these rows, and bound no error rate.{rest}"],
        )


def stability_statement(stability: SelectionStability) -> str:
    own = stability.features.query("coef != 0")["frequency"]
    statement = (
        f"Refitted on {len(stability.sizes):,} random halves of the rows, it selected {stability.sizes.mean():.1f} "
        f"features on average. Most halves selected {(own > 0.5).sum():,} of the model's {len(own):,}."
    )
    if np.isnan(stability.index):
        return statement
    meaning = "where 1 is always the same choice and 0 a random one"
    return f"{statement} The stability index is {stability.index:.2f}, {meaning}."


def stability_of(signs: Sequence[np.ndarray], coef: np.ndarray, names: np.ndarray) -> SelectionStability:
    """From the signs of each subsample's coefficients, and the coefficients and names of the model on all rows."""
    subsamples = len(signs)
    positive = np.sum(np.greater(signs, 0), axis=0)
    negative = np.sum(np.less(signs, 0), axis=0)
    selected = positive + negative
    frequency = selected / subsamples
    agreeing = np.select([coef > 0, coef < 0], [positive, negative], np.maximum(positive, negative))
    agreement = np.divide(agreeing, selected, out=np.full(len(coef), np.nan), where=selected > 0)
    columns = {"coef": coef, "frequency": frequency, "sign_agreement": agreement}
    features = pd.DataFrame(columns, index=pd.Index(names, name="feature"))[(selected > 0) | (coef != 0)]

    # Nogueira et al., Definition 4: the features' mean variance, against that of equally large selections at random.
    variance = subsamples / (subsamples - 1) * np.mean(frequency * (1 - frequency))
    by_chance = frequency.mean() * (1 - frequency.mean())
    return SelectionStability(
        features=features.sort_values("frequency", ascending=False, kind="stable"),
        index=float(1 - variance / by_chance) if by_chance else np.nan,
        sizes=np.count_nonzero(signs, axis=1),
    )
