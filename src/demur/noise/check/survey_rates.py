"""The figures of an estimate, from a spot check's table of true class against given label."""

import numpy as np

from demur.noise.check.survey import TINY, CrossTable, Ends, share_of
from demur.noise.figures import Rates


def survey_rates(table: CrossTable, confidence: float) -> Rates:
    """The joint distribution, and an interval for each figure."""
    total = table.totals.sum()
    joint = table.totals / total
    classes = joint.shape[1]

    flip_rates = np.empty((classes, 2))
    contamination = np.empty((classes, 2))
    true_prior = np.empty((classes, 2))
    for k in range(classes):
        right, flipped = table.class_ends(k)
        if np.delete(table.survey.trusted, k).all():  # no other label can hide a row of this class
            flipped = np.zeros_like(flipped)
        given_share = joint[:, k].sum()
        true_share = joint[k].sum()

        flip_rate = 1 - joint[k, k] / true_share if true_share > 0 else 0.0
        flip_rates[k] = share_interval(share_of(flipped, right), confidence, estimate=flip_rate)

        # The label's own total is known, so its contamination is lowest where its right rows are most.
        contamination_ends = 1 - right[::-1] / max(given_share * total, TINY)
        contamination[k] = share_interval(
            contamination_ends, confidence, estimate=1 - joint[k, k] / max(given_share, TINY)
        )

        true_prior[k] = share_interval((right + flipped) / total, confidence, estimate=true_share)

    wrong_cells = ~np.eye(classes + 1, classes, dtype=bool)
    return Rates(
        joint=joint,
        flip_rates_interval=flip_rates,
        flip_rates_upper=flip_rates[:, 1],
        contamination_interval=contamination,
        true_prior_interval=true_prior,
        wrong_share_interval=share_interval(table.ends(wrong_cells) / total, confidence, estimate=1 - np.trace(joint)),
    )


def share_interval(ends: Ends, confidence: float, *, estimate: float) -> np.ndarray:
    """The equal-tailed percentile interval of a share, widened if need be to hold its estimate."""
    low = np.quantile(ends[0], (1 - confidence) / 2)
    high = np.quantile(ends[1], (1 + confidence) / 2)
    return np.clip([min(low, estimate), max(high, estimate)], 0, 1)
