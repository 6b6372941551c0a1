"""Flip labels in real data, audit it, and keep the truth to show beside the estimates."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from demur.audit.estimate import estimate_noise
from demur.audit.row_store import RowsInMemory
from demur.jobs.audit_job import write_audit
from demur.jobs.roles import IGNORED
from demur.report.outcomes import DemoOutcome, DemoReview
from demur.review.public import Review
from demur.workspace.files import check_free
from demur.workspace.state import CHECKED, Source

_FLIP_RATES = {"even": 0.1, "odd": 0.3}
_ROUNDS = 4
_LOOKS_PER_ROUND = 50
_log = logging.getLogger("demur")


@dataclass(frozen=True, kw_only=True)
class DemoJob:
    out: Path
    check: int
    seed: int
    jobs: int | None

    def run(self) -> DemoOutcome:
        check_free(self.out)
        table, true = _flipped_digits(self.seed)
        given = table["label"].to_numpy(object)
        pixels = table.drop(columns=["label", "digit"])
        found = estimate_noise(pixels, given, random_mistakes=True, random_state=self.seed, n_jobs=self.jobs)
        uses = {"label": "label", "digit": IGNORED} | dict.fromkeys(pixels.columns, "number")
        source = Source.of({"digits": len(table)}, "label", uses, ())
        written = write_audit(self.out, found, source, RowsInMemory([table]), check=self.check, seed=self.seed)

        wrong = given != true
        return DemoOutcome(
            written=written,
            chances_of_a_flip=_FLIP_RATES,
            true_flip_rates=[float(wrong[true == name].mean()) for name in found.classes],
            wrong_rows=int(wrong.sum()),
            wrong_rows_flagged=int((wrong & found.flagged).sum()),
            review=self._reviewed(pixels, given, true, found.scores),
        )

    def _reviewed(self, pixels: pd.DataFrame, given: np.ndarray, true: np.ndarray, scores: np.ndarray) -> DemoReview:
        """A review that the truth answers. It leaves the folder as it is, for the user to try."""
        _log.info("Reviewing")
        looks = _ROUNDS * _LOOKS_PER_ROUND
        review = Review(pixels, given, scores=scores, budget=looks, random_state=self.seed)
        for _ in range(_ROUNDS):
            rows = review.ask(_LOOKS_PER_ROUND)
            review.answer(rows, true[rows])
        return DemoReview(
            looks=looks,
            wrong_before=int(np.sum(given != true)),
            wrong_if_checked_only=int(np.sum((given != true) & (review.source != CHECKED))),
            wrong_after=int(np.sum(review.labels != true)),
            remaining=review.remaining,
            remaining_interval=review.remaining_interval,
        )


def _flipped_digits(seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The table with its given labels, and the true ones."""
    pixels, digits = load_digits(return_X_y=True, as_frame=True)
    names = np.array(list(_FLIP_RATES), object)
    rates = np.array(list(_FLIP_RATES.values()))
    is_odd = digits.to_numpy() % 2
    flipped = np.random.default_rng(seed).random(len(is_odd)) < rates[is_odd]
    table = pixels.astype(int)
    table.insert(0, "digit", digits)
    table.insert(0, "label", names[is_odd ^ flipped])
    return table, names[is_odd]
