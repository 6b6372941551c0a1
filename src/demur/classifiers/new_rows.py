"""A fitted NoiseAwareClassifier's scorer and calibration, applied to rows that it was not trained on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur._core.errors import Notice
from demur._core.rows import hashed_uniform
from demur._core.text import percent
from demur._core.threads import thread_map
from demur.classifiers.correction import CheckedPosterior
from demur.classifiers.held_out import HeldOut
from demur.classifiers.rules.decision import Cases
from demur.classifiers.shares.estimator import NOT_A_MIXTURE, NOT_A_MIXTURE_ADVICE, ClassShares, ShareEstimator
from demur.noise.calibration import Calibration
from demur.pretrained.embedded_table import rows_without_evidence
from demur.scoring.blend import Blend
from demur.scoring.crossfit import Scorer, score_rows
from demur.scoring.features import row_count
from demur.scoring.novelty import far_share

_MOST_ROWS_ON_ONE_THREAD = 500  # so few rows are scored as one chunk, which more threads cannot speed up

# The shares of a larger sample are read from a random part of it. These bound the memory.
_MOST_SAMPLE_CELLS = 2e7  # rows x (columns + classes)
_LEAST_SAMPLE_ROWS = 10_000
_MOST_SAMPLE_ROWS = 1_000_000


def sample_size(columns: int, classes: int) -> int:
    return int(np.clip(_MOST_SAMPLE_CELLS / (columns + classes), _LEAST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS))


def sampled_positions(positions: np.ndarray, size: int) -> np.ndarray:
    """The indices of a random `size` of these positions, in order. A sample of samples is the sample of the whole."""
    return np.sort(np.argsort(hashed_uniform(positions, 0))[:size])


@dataclass(frozen=True, eq=False, kw_only=True)
class NewRows:
    """`X` is checked, and read as the training table was."""

    X: Any
    scorer: Scorer
    calibration: Calibration | CheckedPosterior
    held_out: HeldOut
    n_jobs: int | None

    def posterior(self, *, by_single_folds: bool = False) -> np.ndarray:
        """P(true class | x) under the training shares.

        The mean of the folds' models is the better score. Taking the models in turn gives scores that are distributed
        as the held-out rows' are, which a comparison with those needs.
        """
        rows = np.arange(row_count(self.X))
        scores = np.empty((len(rows), len(self.held_out.classes)))
        folds = self.scorer.folds
        parts = [(fold, rows[fold::folds]) for fold in range(folds)] if by_single_folds else [(None, rows)]
        with thread_map(self.n_jobs if len(rows) > _MOST_ROWS_ON_ONE_THREAD else 1) as run:
            for fold, part in parts:
                score_rows(self.scorer, self.X, part, fold, scores, run)
        posterior = self.calibration.posterior(scores)
        without_evidence = rows_without_evidence(self.X)
        if len(without_evidence):
            posterior[without_evidence] = self.held_out.true_prior
        return posterior

    def shares(self, cases: Cases, weight: np.ndarray, *, confidence: float, is_whole: bool) -> ClassShares:
        posterior = self.posterior(by_single_folds=True)
        found = ShareEstimator(cases=cases, posterior=posterior, weight=weight, is_whole=is_whole).result(confidence)
        if found.warnings or not isinstance(self.scorer, Blend):
            return found
        enrichment = (found.interval[:, 1] / self.held_out.true_prior).max()
        far = far_share(self.scorer, self.X, most_enrichment=max(enrichment, 1))
        message = f"About {percent(far)} of the rows are unlike any training row. {NOT_A_MIXTURE_ADVICE}"
        return replace(found, warnings=[Notice(NOT_A_MIXTURE, message)]) if far else found
