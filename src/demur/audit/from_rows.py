"""From scored rows, wherever they are held, to an estimate."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur._core.errors import InputError, Notice, listed
from demur._core.rows import Block, Rows
from demur._core.sampling import sample_by_class
from demur._core.validation import check_confidence
from demur.audit.diagnostics import diagnose
from demur.audit.labelled import allowed_flips
from demur.audit.slices import compare_slices
from demur.noise.calibration import Calibration
from demur.noise.findings import Findings
from demur.noise.rates import paper
from demur.noise.rates.counts import ScoreBins, inverse_design_effect
from demur.noise.rates.evidence import RateEvidence
from demur.noise.rates.plateau import LEVELS
from demur.scoring.crossfit import Learner
from demur.scoring.kernel_logistic import KernelLogistic

METHODS = ("auto", "vc", "roc", "posterior")
_log = logging.getLogger("demur")


@dataclass(frozen=True)
class Settings:
    classes: np.ndarray
    trusted: np.ndarray
    method: str
    confidence: float
    seed: int

    def __post_init__(self) -> None:
        check_confidence(self.confidence)
        if self.method not in METHODS:
            raise InputError(f"method must be one of {listed(METHODS)}, not {self.method!r}.")
        if self.method != "auto" and len(self.classes) > 2:
            raise InputError(f"The {self.method} method takes two classes, not {len(self.classes)}. Use method='auto'.")

    def learner(self, scorer: Any) -> Learner:
        estimator = KernelLogistic() if scorer is None and self.method == "roc" else scorer
        return Learner(estimator, self.classes, allowed_flips(self.trusted), self.seed)


def estimate_from_rows(
    rows: Rows, counts: np.ndarray, settings: Settings, notices: Iterable[Notice], slices: np.ndarray | None = None
) -> Findings:
    """`counts` has the rows with each given label. With `slices`, `extra["slice"]` indexes those names."""
    _log.info("Reading the rates")
    classes = len(counts)
    sample = sample_by_class(rows, counts, int(np.clip(4e6 / classes, 20_000, 40_000)), settings.seed)
    bins, worth = ScoreBins.from_sample(sample), inverse_design_effect(rows)
    table = rows.total(bins.count) * worth
    flips = RateEvidence.read(table, allowed_flips(settings.trusted), settings.confidence)
    # Rows are always judged under the default method's rates, which are the most accurate.
    calibration = Calibration.fit(sample, flips.matrix())
    shown = np.array([plateau.shown for plateau in flips.plateaus])
    cautious = calibration if (shown == flips.rates).all() else Calibration.fit(sample, flips.matrix(shown))
    if settings.method != "auto":
        flips = _by_paper(flips, table, sample, settings.method)
    missed, total = rows.total(_disagreeing)
    found = Findings(
        classes=settings.classes,
        label_counts=counts,
        trusted=settings.trusted,
        method=settings.method,
        confidence=settings.confidence,
        disagreement=float(missed / total),
        rows=rows,
        bins=bins,
        evidence=flips,
        labels_alone=flips.summarise(settings.confidence, settings.seed),
        calibration=calibration,
        cautious=cautious,
        notices=(),
        seed=settings.seed,
    )
    between = [] if slices is None else compare_slices(found, rows, slices, worth)
    return replace(found, notices=(*notices, *diagnose(found), *between))


def _disagreeing(block: Block) -> np.ndarray:
    block = block.labelled
    return np.array([block.weight @ (block.scores.argmax(axis=1) != block.given), block.weight.sum()])


def _by_paper(flips: RateEvidence, table: np.ndarray, sample: Block, method: str) -> RateEvidence:
    """The same evidence with the paper's rates. Its methods give no interval, so the default's is moved out to them."""
    plateaus = list(flips.plateaus)
    for k in np.flatnonzero(flips.measured & (flips.allowed.sum(axis=1) > 1)):
        component, mixture = table[k, :, k], table[k, :, 1 - k]
        share = component.sum() / table[k].sum()
        if method == "posterior":
            proportion = paper.posterior_proportion(sample.scores[:, k].max(), share)
        else:
            proportion = {"vc": paper.vc_proportion, "roc": paper.roc_proportion}[method](mixture, component)
        # At a proportion of 1 the labels would say nothing, and the flip matrix could not be inverted.
        rate, old = paper.rate_from_proportion(min(proportion, 0.99), share), plateaus[k].quantiles
        quantiles = np.where(LEVELS < 0.5, np.minimum(old, rate), np.maximum(old, rate))
        quantiles[len(LEVELS) // 2] = rate
        plateaus[k] = replace(plateaus[k], quantiles=quantiles, upper=max(plateaus[k].upper, rate))
    return replace(flips, plateaus=tuple(plateaus))
