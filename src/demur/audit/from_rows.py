"""From scored rows, wherever they are held, to an estimate and the warnings that go with it."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from demur._core.errors import Argument, InputError, Notice, listed, quoted
from demur._core.frames import collected, column_names, without_columns
from demur._core.labels import MISSING, answer_codes, encode_with_notices, per_row, row_weights, trusted_mask
from demur._core.limits import check_size
from demur._core.rows import Block, Rows, sample_by_class
from demur._core.validation import check_confidence
from demur.audit.slices import compare_slices
from demur.noise.calibration import Calibration, unmixing_by_anchors
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import independence_notices
from demur.noise.rates.derived_figures import figures_from
from demur.noise.rates.evidence import RateEstimator, RateEvidence, ScoreBins, ScoreCounts, inverse_design_effect
from demur.noise.rates.methods import ESTIMATORS, estimator_for, scorer_rates
from demur.noise.rates.pooled import are_many_and_small
from demur.scoring.crossfit import Learner
from demur.scoring.features import row_count
from demur.scoring.kernel_machine import KernelLogistic
from demur.scoring.smooth import MOST_CLASSES_FOR_LOGISTIC

LEAST_ROWS = 20  # labelled ones, for an estimate

_FEW_ROWS = 300  # labelled, in all
_TINY_CLASS = 10  # rows with its label
_WIDE = 0.25  # an interval for a flip rate that says little
_PREDICTABLE = 0.005  # of the disagreement that always guessing the commonest label would have
_CHECK = "Check a sample of rows by hand"

METHODS = ESTIMATORS.keys()

# The sample that places the bins and fits the calibration. These bound its memory and time.
_SAMPLE_CELLS = 4e6  # rows x classes
_LEAST_SAMPLE = 20_000
_LARGEST_SAMPLE = 40_000

_LEAST_RATES_WEIGHT = 0.15  # in a row's suspicion; see `_suspicion_weight`
_log = logging.getLogger("demur")


@dataclass(frozen=True)
class Labelled:
    """Labels are held as codes: positions among the classes, and negative where missing."""

    classes: np.ndarray  # sorted
    given: np.ndarray
    weight: np.ndarray  # averages 1
    trusted: np.ndarray  # for each class, whether that given label is always right
    groups: np.ndarray | None
    answers: np.ndarray | None  # checked labels
    by: np.ndarray | None
    notices: tuple[Notice, ...]

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        *,
        classes: Any = None,
        sample_weight: Any = None,
        trusted_labels: Any = (),
        groups: Any = None,
        true_labels: Any = None,
        by: Any = None,
        may_be_one: bool = False,
    ) -> Self:
        """`X` is only compared with the others, for its length. For `may_be_one`, see `encode_with_notices`."""
        rows = row_count(X)
        check_size(rows, 2)  # before any work is done on the labels
        classes, given, notices = encode_with_notices(per_row("y", y, rows), classes, may_be_one=may_be_one)
        check_size(rows, len(classes))
        weight = row_weights(sample_weight, rows)
        labelled = given >= 0
        present = np.flatnonzero(np.bincount(given[labelled]))
        check_class_weights(np.bincount(given[labelled], weight[labelled])[present], classes[present])
        return cls(
            classes=classes,
            given=given,
            weight=weight,
            trusted=trusted_mask(trusted_labels, classes),
            groups=None if groups is None else per_row("groups", groups, rows),
            answers=None if true_labels is None else answer_codes(per_row("true_labels", true_labels, rows), classes),
            by=None if by is None else per_row("by", by, rows),
            notices=tuple(notices),
        )

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.given[self.given >= 0], minlength=len(self.classes))

    def repaired(self, noise: Any) -> np.ndarray:
        """The given labels, with checked ones in their place: those passed here, or a check of these same rows."""
        answers = np.full(len(self.given), MISSING) if self.answers is None else self.answers.copy()
        if (
            isinstance(noise, NoiseEstimate)
            and noise._beliefs is not None
            and noise._came_from(self.classes, self.given)
        ):
            answers[noise._beliefs.positions] = noise._beliefs.answers
        return np.where((answers >= 0) & (answers < len(self.classes)), answers, self.given)


def check_enough_rows(labelled_rows: int) -> None:
    if labelled_rows < LEAST_ROWS:
        raise InputError(
            f"{labelled_rows} labelled rows are too few: an estimate needs {LEAST_ROWS}, and hundreds to be useful. "
            "Check so few rows by hand."
        )


def check_not_by_model(is_written: np.ndarray) -> None:
    if is_written.any():
        raise InputError(
            "A model wrote some of these labels, as the column 'label_source' says, and another model "
            "would agree with them whether they are right or not. The first audit says how many are still wrong. To "
            "measure that anew, leave out that column (--ignore), and go only by a spot check."
        )


def check_class_weights(totals: np.ndarray, classes: np.ndarray) -> None:
    """`totals` is zero for a class exactly when none of its rows has any weight."""
    weightless = classes[totals == 0]
    if len(weightless):
        raise InputError(Argument("sample_weight"), f" is zero for every row of the class {listed(weightless)}.")


def allowed_flips(trusted: np.ndarray) -> np.ndarray:
    """`[i, j]`: whether true class i can be given label j. A trusted label only goes to its own class."""
    return ~trusted | np.eye(len(trusted), dtype=bool)


def split_off(X: Any, **arguments: Any) -> tuple[Any, dict[str, Any]]:
    """Resolve the arguments that name a column of X, and take those columns out of the features."""
    X = collected(X)
    names = {key: name for key, name in arguments.items() if isinstance(name, str)}
    for key, name in names.items():
        if name not in column_names(X):
            raise InputError(
                f"{key}={quoted(name)} is not a column of X. Pass a column's name, or one value for each row."
            )
    if not names:
        return X, arguments
    columns = {key: X[name] for key, name in names.items()}
    return without_columns(X, list(dict.fromkeys(names.values()))), arguments | columns


@dataclass(frozen=True)
class Settings:
    classes: np.ndarray
    trusted: np.ndarray
    method: str
    confidence: float
    seed: int
    random_mistakes: bool | None = None  # None: only if some label is trusted
    own_scorer: bool = False  # whether the default learners made the scores, from these very labels

    def __post_init__(self) -> None:
        check_confidence(self.confidence)
        estimator_for(self.method, len(self.classes))  # refuses a wrong method before any row is scored
        if not isinstance(self.random_mistakes, bool | np.bool_ | None):
            raise InputError(f"random_mistakes must be True, False or None, not {self.random_mistakes!r}.")

    @property
    def mistakes_are_random(self) -> bool:
        return bool(self.trusted.any() if self.random_mistakes is None else self.random_mistakes)

    @property
    def rate_estimator(self) -> RateEstimator:
        return estimator_for(self.method, len(self.classes))

    def learner(self, scorer: Any) -> Learner:
        """With the user's scorer, or else the one that the rate estimator prefers."""
        if scorer is None and self.rate_estimator.preferred_scorer == "kernel-logistic":
            scorer = KernelLogistic()
        return Learner(scorer, self.classes, allowed_flips(self.trusted), self.seed)


def estimate_from_rows(
    rows: Rows, counts: np.ndarray, settings: Settings, notices: Iterable[Notice], slices: np.ndarray | None = None
) -> NoiseEstimate:
    """`counts` has the rows with each given label. With `slices`, `extra["slice"]` indexes those names."""
    _log.info("Reading the rates")
    sample_size = int(np.clip(_SAMPLE_CELLS / len(counts), _LEAST_SAMPLE, _LARGEST_SAMPLE))
    sample = sample_by_class(rows, counts, sample_size, settings.seed)
    bins = ScoreBins.from_sample(sample)
    rows_per_weight = inverse_design_effect(rows)
    # With many classes each chunk's table is large, so a few rows are counted at once.
    table = bins.count(rows) if isinstance(rows, Block) and len(rows) <= sample_size else rows.total(bins.count)
    table *= rows_per_weight
    has_fitted_rates = len(counts) <= MOST_CLASSES_FOR_LOGISTIC and not are_many_and_small(len(counts), counts.sum())
    score_counts = ScoreCounts(
        table=table,
        sample=sample,
        allowed=allowed_flips(settings.trusted),
        confidence=settings.confidence,
        fitted_rates=scorer_rates(sample) if settings.own_scorer and has_fitted_rates else None,
    )
    evidence = settings.rate_estimator.estimate(score_counts)
    own_notices = settings.rate_estimator.notices(counts)
    calibration, cautious = _calibrations(sample, evidence)
    disagreeing, total = rows.total(_disagreeing_and_total)
    found = NoiseEstimate(
        classes=settings.classes,
        label_counts=counts,
        trusted=settings.trusted,
        random_mistakes=settings.mistakes_are_random,
        method=settings.method,
        confidence=settings.confidence,
        disagreement=float(disagreeing / total),
        _rows=rows,
        _bins=bins,
        _evidence=evidence,
        _labels_alone=figures_from(evidence, confidence=settings.confidence, seed=settings.seed),
        _calibration=calibration,
        _cautious=cautious,
        _suspicion_weight=_suspicion_weight(len(counts)),
        _score_unmixing=unmixing_by_anchors(sample.scores),
        _weighs_overlap=True,
        _notices=(),
        _settled_by_check=tuple(notice.code for notice in own_notices),
        _seed=settings.seed,
    )
    between_slices = [] if slices is None else compare_slices(found, slices, rows_per_weight)
    return replace(found, _notices=(*notices, *diagnose(found), *own_notices, *between_slices))


def _calibrations(sample: Block, evidence: RateEvidence) -> tuple[Calibration, Calibration]:
    """Under the rates for rows, and under the cautious ones. Pooled rates for rows are cautious already."""
    calibration = Calibration.fit(sample, evidence.matrix(evidence.rates_for_rows))
    if evidence.pooled_share is not None or np.array_equal(evidence.cautious_rates, evidence.rates_for_rows):
        return calibration, calibration
    return calibration, Calibration.fit(sample, evidence.matrix(evidence.cautious_rates))


def _suspicion_weight(classes: int) -> float:
    """It falls with the classes, since more of them leave the flip matrix more to get wrong."""
    return max(1 / classes, _LEAST_RATES_WEIGHT)


def _disagreeing_and_total(block: Block) -> tuple[float, float]:
    """The weight of the rows whose label is not the scores' first choice, and that of all labelled rows."""
    block = block.labelled
    disagrees = block.scores.argmax(axis=1) != block.given
    return block.weight @ disagrees, block.weight.sum()


def diagnose(found: NoiseEstimate) -> Iterator[Notice]:
    """The warnings that apply whichever estimator read the rates."""
    yield from _about_rows(found)
    yield from _about_scores(found)
    # A method that is too high by design says nothing against the labels, so its borrowed rates are judged.
    flip_matrix = found._evidence.matrix(found._evidence.rates_for_rows)
    yield from independence_notices(found.classes, flip_matrix, measured=found.measured)


def _about_rows(found: NoiseEstimate) -> Iterator[Notice]:
    labelled = found.label_counts.sum()
    missing = len(found._rows) - labelled
    if missing:
        yield Notice(
            "missing_labels",
            f"{missing:,} rows have no label. They keep their place and get a suggested label, but count in no rate.",
        )
    tiny = found.label_counts < _TINY_CLASS
    if found._evidence.pooled_share is not None:  # the classes then measure each other, and only an odd one is suspect
        tiny &= ~found.measured | (found.label_counts < np.median(found.label_counts) / 2)
    tiny &= found.label_counts > 0
    if tiny.any():
        yield Notice(
            "tiny_class",
            f"The class {listed(found.classes[tiny])} has fewer than {_TINY_CLASS} rows, too few to measure. "
            "If it is a misspelling, correct it; otherwise merge it or add rows.",
        )
    wide = _wide_for_want_of_rows(found)
    if labelled < _FEW_ROWS or wide.any():
        whose = f"the flip rate of {listed(found.classes[wide])}" if wide.any() else "the flip rates"
        yield Notice("few_rows", f"There are too few rows to pin down {whose}. Mind the wide intervals, or add rows.")


def _wide_for_want_of_rows(found: NoiseEstimate) -> np.ndarray:
    evidence = found._evidence
    # A borrowed interval is also wide where two methods disagree.
    if evidence.borrowed_rates is not None and evidence.pooled_share is None:
        return np.zeros(len(found.classes), dtype=bool)
    stands_alone = evidence.measured & ~evidence.overlaps
    return stands_alone & (np.diff(found.flip_rates_interval).ravel() > _WIDE)


def _about_scores(found: NoiseEstimate) -> Iterator[Notice]:
    measured = found._evidence.measured
    unknown = ~measured & (found.label_counts >= _TINY_CLASS)
    if not measured.any():
        yield Notice(
            "no_signal",
            "The scores are no better than chance, so the rates are unknown, and a 0 among them means nothing. "
            f"{_CHECK}, or add features that tell the classes apart.",
        )
    elif unknown.any():
        yield Notice(
            "no_signal",
            f"The scores for {listed(found.classes[unknown])} are no better than chance, so that flip rate is "
            f"unknown, and its 0 means nothing. {_CHECK}.",
        )
    if found._classes_overlap:
        yield Notice(
            "overlap",
            f"No rows clearly belong to class {listed(found.classes[found._overlapping])}, so overlap cannot be told "
            f"from wrong labels. The flip rate may be 0, and its upper bound holds only if mistakes strike at random. "
            f"{_CHECK}.",
        )
    blurred = found._blurred
    if blurred.any():
        yield Notice(
            "overlap",
            f"The label {listed(found.classes[blurred])} is so mixed up with other classes that its contamination and "
            f"true share are mostly guesswork. {_CHECK}.",
        )
    if measured.any() and found.disagreement < _PREDICTABLE * (1 - found.given_prior.max()):
        yield Notice(
            "labels_predictable",
            "The scores predict the given labels almost perfectly. Either the labels are clean, or their mistakes are "
            f"hidden by a rule that made them, a leaking feature or in-sample scores. {_CHECK}.",
        )
