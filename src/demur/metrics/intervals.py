"""From draws of the measures to their intervals.

To each end, the draws add one made-up row that is as good, or as bad, as any could be. With true labels this gives
about the Clopper-Pearson interval, so the interval holds when there are few errors or none.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from demur.metrics.confusion import ratio
from demur.metrics.resampling import Changes, Resampling
from demur.metrics.totals import Totals


@dataclass(frozen=True, eq=False)
class Spread:
    """One unclipped measure: its value, the rows it rests on, and draws of it on the first axis."""

    value: np.ndarray
    uncorrected: np.ndarray
    rows: np.ndarray
    scenarios: list[np.ndarray]
    undecided: list[np.ndarray]  # for each undecided row, the value if it were of each class
    least: float = 0.0

    def __sub__(self, other: Self) -> "Spread":
        return Spread(
            self.value - other.value,
            self.uncorrected - other.uncorrected,
            np.minimum(self.rows, other.rows),
            [a - b for a, b in zip(self.scenarios, other.scenarios, strict=True)],
            [a - b for a, b in zip(self.undecided, other.undecided, strict=True)],
            least=-1.0,
        )

    def interval(self, confidence: float, made_up: np.ndarray, unknown: float) -> np.ndarray:
        """The value and the two ends, in range. `made_up` has a weight for each draw."""
        value = np.clip(self.value, self.least, 1)
        pull = 1 - np.exp(-ratio(made_up.reshape(-1, *[1] * value.ndim), self.rows, np.inf).value)
        blind = np.minimum(ratio(np.array(unknown), self.rows, 1).value, 1) * (1 - self.least)
        ends = []
        for end, level, extreme in ((self.least, 1 - confidence, np.fmin), (1.0, 1 + confidence, np.fmax)):
            reached = [value]
            for draws in self.scenarios:
                # A value beyond its range keeps its full uncertainty, so that it never reads as a sure 100%.
                draws = np.clip(np.nan_to_num(draws + value - self.value, nan=end), self.least, 1)
                reached.append(np.quantile(draws + pull * (end - draws), level / 2, axis=0))
            open_rows = sum(np.nan_to_num(extreme.reduce(each) - self.value) for each in self.undecided)
            ends.append(extreme(value, extreme.reduce(reached) + open_rows + (blind if end == 1 else -blind)))
        return np.clip([value, *ends], self.least, 1)


def spreads(models: list[Totals], resampling: Resampling) -> list[dict[str, Spread]]:
    """Each model's measures, all under the same draws."""
    functions = [totals.changed(resampling.rows) for totals in models]

    def run(changes: Changes) -> list[dict[str, np.ndarray]]:
        batches = [[function(change) for function in functions] for change in changes]
        by_model = zip(*batches, strict=True)
        return [{name: np.concatenate([one[name].value for one in each]) for name in each[0]} for each in by_model]

    scenarios, undecided = list(map(run, resampling.scenarios)), list(map(run, resampling.undecided))
    return [
        dict(_spreads(totals, [one[at] for one in scenarios], [one[at] for one in undecided]))
        for at, totals in enumerate(models)
    ]


def made_up_rows(count: int, seed: int) -> np.ndarray:
    """Exponential weights, evenly spread over their distribution so that few draws suffice."""
    return -np.log((np.random.default_rng(seed + 1).permutation(count) + 0.5) / count)


def _spreads(
    totals: Totals, scenarios: list[Mapping[str, np.ndarray]], undecided: list[Mapping[str, np.ndarray]]
) -> Iterator[tuple[str, Spread]]:
    uncorrected = totals.uncorrected()
    for name, (value, rows) in totals.corrected().items():
        draws = [one[name] for one in scenarios]
        yield name, Spread(value, uncorrected[name].value, rows, draws, [one[name] for one in undecided])
