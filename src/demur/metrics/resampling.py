"""How the sums over all rows might have come out otherwise: a Bayesian bootstrap of a bounded sample of them.

A sampled row that stands for f rows has its weight shaken by the square root of f, which gives any sum the variance
that shaking every row would. All measures, all models and the estimated rates are moved by the same shakes, so whatever
they share is carried along.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from demur._core.labels import UNSURE
from demur._core.rows import Block
from demur._core.sampling import class_quota, hashed_uniform
from demur.metrics.arguments import counted
from demur.metrics.confusion import given_table
from demur.metrics.misfit import typical_weight
from demur.metrics.study import Study
from demur.metrics.truth import ByCheck, ByRates
from demur.noise.estimate import NoiseEstimate, findings_of

SAMPLE_ROWS = 10_000
_MOST_CLASSES_IN_CELLS = 30
_CELLS_PER_BATCH = 2_000_000

Changes = Iterator[np.ndarray]  # batches of (rows, true classes, draws): changes to the rows' true-class weights


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Block
    stands_for: np.ndarray


@dataclass(frozen=True, eq=False)
class Resampling:
    """Changes to the weights of `rows`.

    An interval has to span each of the `scenarios`. `undecided` has, for each checked row that nobody could decide,
    the change if it were of each class. `heaviest` is the weight of a row that chance may have kept out of sight, and
    `unknown` the weight of rows about which nothing is known.
    """

    rows: Block
    scenarios: list[Changes]
    undecided: Iterator[Changes]
    heaviest: float
    unknown: float


def draw_sample(study: Study) -> Sample:
    """A bounded number of rows, with some from each kind of right and wrong answer. Clusters stay together."""
    stratum, size = _strata(study)

    def group(block: Block) -> np.ndarray:
        return np.where((block.given >= 0) & (block.weight > 0), stratum(block), -1)

    counts = study.rows.total(lambda block: np.bincount(group(block) + 1, minlength=size + 1))[1:]
    quota = np.zeros_like(counts)
    quota[counts > 0] = class_quota(counts[counts > 0], SAMPLE_ROWS)
    rows = study.rows.smallest(lambda block: hashed_uniform(_clusters(block), study.seed), group, quota)
    return Sample(rows, (counts / np.maximum(quota, 1))[group(rows)])


def resample(study: Study, sample: Sample) -> Resampling:
    rng = np.random.default_rng(study.seed)
    count = int(max(np.clip(4e7 / len(sample.rows) / len(study.classes), 200, 1000), 5 / (1 - study.confidence)))
    cluster, names = pd.factorize(_clusters(sample.rows))
    shakes = rng.standard_exponential((len(names), count), dtype=np.float32)[cluster] - 1
    shakes *= (sample.rows.weight / sample.rows.weight.max() * np.sqrt(sample.stands_for))[:, None]
    if isinstance(study.truth, ByCheck):
        return _by_check(study, study.truth, sample, shakes, rng)
    return _by_rates(study.truth, sample, shakes, rng)


def _clusters(block: Block) -> np.ndarray:
    return block.extra.get("cluster", block.position)


def _strata(study: Study) -> tuple[Callable[[Block], np.ndarray], int]:
    """Cells of the first model's confusion matrix, split by how the last model's answer differs.

    With many classes, the wrong answers are grouped by the rarer of their label and their action.
    """
    classes, first, last = len(study.classes), study.models[0], study.models[-1]
    given, action = np.indices((classes, classes + 1))
    cells = given * (classes + 1) + action
    if classes > _MOST_CLASSES_IN_CELLS:

        def count(block: Block) -> np.ndarray:
            block = counted(block)
            return given_table(block.given, first.column("action", block), None, classes)

        table = study.rows.total(count)
        rarer = np.where(table.sum(axis=1, keepdims=True) <= table.sum(axis=0), given, classes + action)
        cells = np.where(given == action, given, classes + rarer)

    def stratum(block: Block) -> np.ndarray:
        one, other = first.column("action", block), last.column("action", block)
        return 3 * cells[block.given, one] + (one != other) * (1 + (other == block.given))

    return stratum, 3 * (cells.max() + 1)


def _batches(count: int, cells: int) -> Iterator[slice]:
    step = max(_CELLS_PER_BATCH // cells, 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def _by_rates(truth: ByRates, sample: Sample, shakes: np.ndarray, rng: np.random.Generator) -> Resampling:
    rows, found, (classes, count) = sample.rows, truth.found, (len(truth.inverse), shakes.shape[1])
    weight = rows.weight * sample.stands_for
    before = (truth.inverse[rows.given] * weight[:, None])[..., None]

    def changes(matrices: Iterator[np.ndarray] | None) -> Changes:
        for batch in _batches(count, max(len(rows), classes) * classes):
            shake = shakes[:, None, batch] * np.float64(rows.weight.max())
            if matrices is None:
                yield truth.inverse[rows.given][..., None] * shake
                continue
            drawn = np.array(list(islice(matrices, shake.shape[2]))) + 1e-12 * np.eye(classes)
            after = np.ascontiguousarray(np.linalg.inv(drawn).transpose(1, 2, 0))[rows.given]
            after *= weight[:, None, None] + shake
            yield np.subtract(after, before, out=after)

    scenarios: list[Iterator[np.ndarray] | None] = [None]
    if found is not None and found.check is not None:
        scenarios = [_checked_matrices(found, found.check.rows_checked, count, rng)]
    elif found is not None:
        levels = _anchored_levels(found, sample, shakes, rng) if truth.same_rows else rng.random((count, classes))
        scenarios = [findings_of(found).evidence.draws(levels, rng)]
        # Overlap is no sampling error: it can take several rates to zero at once.
        doubtful = (found.flip_rates_interval[:, :1] == 0) & (findings_of(found).evidence.rates[:, None] > 0)
        if doubtful.any():
            scenarios.append(
                np.where(doubtful, np.eye(classes), one) for one in findings_of(found).evidence.draws(levels, rng)
            )
    # An unmeasured class is taken to be labelled right at least half the time, as in the estimate's own intervals.
    unknown = 2 * weight[truth.unmeasured[rows.given]].sum()
    heaviest = typical_weight(rows.weight) * np.ptp(truth.inverse, axis=1).max()
    return Resampling(rows, [changes(matrices) for matrices in scenarios], iter(()), heaviest, unknown)


def _anchored_levels(found: NoiseEstimate, sample: Sample, shakes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each draw and class, how high its rate is among its plausible values.

    A rate was read from the rows that score highest for its class. A draw that stresses the wrong labels among those
    lowers the plain accuracy and raises the rate, and the two largely cancel.
    """
    rows, levels = sample.rows, rng.random((shakes.shape[1], len(found.classes)))
    for k in np.flatnonzero(findings_of(found).evidence.measured).tolist():
        order = np.argsort(-rows.scores[:, k], kind="stable")
        share = sample.stands_for[order].cumsum() / sample.stands_for.sum()
        size = np.searchsorted(share, findings_of(found).evidence.anchor_share(k))
        # Rows with the same score cannot be told apart, so all of them are in or out.
        anchor = np.flatnonzero(rows.scores[:, k] >= rows.scores[order[min(int(size), len(order) - 1)], k])
        wrong = rows.given[anchor] != k
        if 0 < wrong.sum() < len(anchor):
            excess = wrong - np.average(wrong, weights=(rows.weight * sample.stands_for)[anchor])
            levels[:, k] = (rankdata(excess @ shakes[anchor]) - 0.5) / len(levels)
    return levels


def _checked_matrices(found: NoiseEstimate, checked: int, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Flip matrices whose rates follow a spot check's intervals, and whose wrong labels go about where it saw."""
    classes, rates = len(found.classes), found.flip_rates
    below, above = np.abs(found.flip_rates_interval.T - rates) / ndtri((1 + found.confidence) / 2)
    targets = findings_of(found).evidence.allowed & ~np.eye(classes, dtype=bool)
    seen = targets * (checked * found.true_prior[:, None] * found.flip_matrix + 0.5 / (classes - 1))
    for z in rng.standard_normal((count, classes)):
        drawn = np.clip(rates + z * np.where(z < 0, below, above), 0, 1)
        yield findings_of(found).evidence.matrix(drawn * targets.any(axis=1), rng.gamma(seen) + 1e-12 * seen)


def _by_check(study: Study, truth: ByCheck, sample: Sample, shakes: np.ndarray, rng: np.random.Generator) -> Resampling:
    """Which rows were checked varies, and so does which rows are in the test set at all."""
    survey, count = truth.survey, shakes.shape[1]
    checked = study.rows.smallest(
        lambda block: block.position,
        lambda block: np.where(survey.lookup(block)[0], 0, -1),
        np.array([len(survey.answers)]),
    )
    rows, belief = Block.join([checked, sample.rows]), survey.posterior_given_label(sample.rows)
    width = belief.shape[1]
    # The test set's own chance acts on true classes, which vary more than the beliefs about them do.
    imagined = (rng.random((len(belief), 1)) > belief.cumsum(axis=1)[:, :-1]).sum(axis=1)
    shape = np.maximum(1 - 1 / survey.design_weights, 1e-9)[:, None]  # for sampling without replacement

    def changes() -> Changes:
        for batch in _batches(count, len(rows) * width):
            shake = shakes[:, batch] * np.float64(sample.rows.weight.max())
            change = np.zeros((len(rows), width, shake.shape[1]))
            redrawn = (rng.gamma(shape, size=(len(checked), shake.shape[1])) / shape - 1) * checked.weight[:, None]
            change[: len(checked)] = truth.surprises[..., None] * redrawn[:, None]
            change[len(checked) + np.arange(len(imagined)), imagined] = shake
            yield change

    def settled(row: np.intp) -> Changes:
        moves = (np.eye(width) - survey.held_out[row, :, None]) * survey.design_weights[row] * checked.weight[row]
        moves = moves[:, : len(study.classes) + int((survey.answers == len(study.classes)).any())]
        for batch in _batches(moves.shape[1], len(rows) * width):
            change = np.zeros((len(rows), *moves[:, batch].shape))
            change[row] = moves[:, batch]
            yield change

    heaviest = survey.largest_weight.max() / survey.checked.weight.max() * typical_weight(sample.rows.weight)
    return Resampling(rows, [changes()], map(settled, np.flatnonzero(survey.answers == UNSURE)), heaviest, 0.0)
