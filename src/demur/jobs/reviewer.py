"""The review of an audit folder: the library's engine, on the folder's plan, asks and answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from demur._core.labels import answer_codes, encode_labels
from demur._core.rows import Block
from demur.jobs.folder_candidates import candidates_of
from demur.noise.estimate import NoiseEstimate
from demur.review import engine
from demur.review.asks import Ask
from demur.review.candidates import Candidates
from demur.review.progress import Progress
from demur.review.relabelling import NEVER
from demur.review.review_wording import outlook
from demur.workspace.cells import Cells
from demur.workspace.folder import AuditFolder
from demur.workspace.state import CHECKED, MODEL, Audit, Corrections, ReviewStanding

Answers = Mapping[int, str]
_NO_CLASS = "other"


class Reviewer:
    """Its methods take the asks and the answers as the log has them. Making the candidates is the slow part."""

    def __init__(self, folder: AuditFolder, cells: Cells, candidates: Candidates | None = None) -> None:
        self.folder = folder
        self.cells = cells
        # A pool holds the plan's rows, so it is made again if the plan has outgrown it.
        if candidates is None or not np.isin(folder.audit.plan.rows, candidates.rows.position).all():
            candidates = candidates_of(folder, cells)
        self.candidates = candidates

    def refit(self, asks: Sequence[Ask], answers: Answers) -> Progress:
        return engine.refit(self.candidates, self._with_first_sample(asks, answers), self._codes(answers))

    def choose(
        self, progress: Progress, asks: Sequence[Ask], answers: Answers, *, size: int, budget: int | None = None
    ) -> list[Ask]:
        """The entries to add to the log for a round of `size` questions. `progress` may be stale."""
        seed = self.candidates.findings._seed
        every_ask = self._with_first_sample(asks, answers)
        codes = self._codes(answers)
        version = self.folder.audit.version
        return engine.choose(progress, every_ask, codes, size=size, seed=seed, budget=budget, version=version)

    def waiting(self, asks: Sequence[Ask], answers: Answers) -> list[int]:
        """The rows that were asked about and have no answer, in order."""
        return [ask.position for ask in engine.waiting(self.candidates, asks, self._codes(answers))]

    def standing(self, progress: Progress, asks: Sequence[Ask], on_sheet: np.ndarray) -> ReviewStanding:
        rows = _decided_rows(progress)
        labels = progress.beliefs.labels(rows)
        is_changed = labels != rows.given
        by_model = progress.beliefs.source(rows) == MODEL
        names = [*self.folder.audit.classes, None]  # the code of a missing label is -1
        pairs = Counter(zip(rows.given[is_changed].tolist(), labels[is_changed].tolist(), strict=True))
        return ReviewStanding(
            asks=tuple(asks),
            on_sheet=on_sheet,
            corrected=int(np.sum(is_changed & ~by_model)),
            relabelled=int(by_model.sum()),
            changes={(names[given], str(names[label])): count for (given, label), count in pairs.most_common()},
            remaining=remaining_of(progress),
            worth_continuing=progress.worth_continuing,
            outlook=outlook(progress),
        )

    def corrections(self, progress: Progress) -> Corrections:
        rows = _decided_rows(progress)
        answers = progress.beliefs.answers_of(rows)
        names = np.array([*self.folder.audit.classes, _NO_CLASS], dtype=object)
        return Corrections(
            positions=rows.position,
            labels=names[np.where(answers >= 0, answers, progress.beliefs.labels(rows))],
            sources=np.where(answers >= 0, CHECKED, MODEL).astype(object),
            remaining=remaining_of(progress),
        )

    def _codes(self, answers: Answers) -> dict[int, int]:
        """The rows of --true-labels count too, unless a checker has answered them since."""
        survey = self.folder.audit.plan.estimate._survey
        codes: dict[int, int] = {}
        if survey is not None:
            codes.update(zip(survey.checked.position.tolist(), survey.answers.tolist(), strict=True))
        if answers:
            by_checker = answer_codes(list(answers.values()), self.candidates.findings.classes)
            codes.update(zip(answers, by_checker.tolist(), strict=True))
        return codes

    def _with_first_sample(self, asks: Sequence[Ask], answers: Answers) -> list[Ask]:
        """The asks, after the random rows that the audit itself drew or was given."""
        sample = first_sample(self.folder.audit, asks, answers)
        positions = np.array([ask.position for ask in sample], dtype=int)
        # Given the pool, a row's chance is its chance in the table over its chance of being in the pool.
        inclusion = self.candidates.inclusion[self.candidates.index_of(positions)].tolist()
        in_pool = [
            ask._replace(probability=ask.probability / share) for ask, share in zip(sample, inclusion, strict=True)
        ]
        return [*in_pool, *asks]


def estimate_to_train_on(path: Path, labels: np.ndarray) -> NoiseEstimate:
    """The folder's estimate. A plain spot check of these labels teaches as a review would, if that mends some."""
    folder = AuditFolder.open(path)
    audit = folder.audit
    is_spot_check = audit.answers and audit.review is None and not audit.is_partitioned
    if not is_spot_check or not audit.estimate._came_from(*encode_labels(labels)):
        return audit.estimate
    progress = Reviewer(folder, folder.cells()).refit((), audit.answers)
    return audit.estimate if progress.beliefs.lead == NEVER else progress.findings


def first_sample(audit: Audit, asks: Sequence[Ask], answers: Answers) -> list[Ask]:
    """The plan's rows as far as a checker has gone down them, or else those of --true-labels.

    A row far down the plan may have an answer because the review asked about it, or from an earlier version of the
    table. That does not mean that the rows above it were passed over.
    """
    plan = audit.plan
    out_of_turn = {ask.position for ask in asks if ask.purpose != "known" or ask.version < audit.version}
    is_done = [position in answers and position not in out_of_turn for position in plan.rows.tolist()]
    reached = int(np.flatnonzero(is_done).max(initial=-1)) + 1
    survey = plan.estimate._survey
    if reached == 0 and survey is not None:
        positions, probabilities = survey.checked.position, 1 / survey.design_weights
    else:
        positions, probabilities = plan.rows[:reached], plan.probabilities[:reached] * reached / len(plan.rows)
    pairs = zip(positions.tolist(), probabilities.tolist(), strict=True)
    return [Ask(position, "plan", probability, audit.version) for position, probability in pairs]


def remaining_of(progress: Progress) -> tuple[float, float, float] | None:
    """The share that is still wrong and its interval, once a random row has an answer."""
    if progress.findings.check is None:
        return None
    low, high = progress.remaining.interval.tolist()
    return progress.remaining.share, low, high


def _decided_rows(progress: Progress) -> Block:
    """The rows of the whole table that an answer decides or that the model relabels, in order."""
    beliefs = progress.beliefs
    rows = progress.candidates.findings._rows

    def is_decided(block: Block) -> np.ndarray:
        return (beliefs.answers_of(block) >= 0) | (beliefs.source(block) == MODEL)

    count = rows.total(lambda block: np.array([is_decided(block).sum()]))
    return rows.smallest(lambda block: block.position, lambda block: np.where(is_decided(block), 0, -1), count)
