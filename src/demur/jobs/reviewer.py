"""The review of an audit folder: the library's engine, on the folder's plan, asks and answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from demur._core.labels import answer_codes
from demur._core.rows import Block
from demur.jobs.folder_candidates import candidates_of
from demur.noise.estimate import NoiseEstimate
from demur.review.progress import Progress
from demur.review.review import Review
from demur.review.rounds import next_asks, open_asks
from demur.survey.looks import Answer, Ask, Looks, answers_of
from demur.workspace.cells import Cells
from demur.workspace.folder import AuditFolder
from demur.workspace.state import CHECKED, MODEL, Audit, Corrections, ReviewStanding

Answers = Mapping[int, str]
_NO_CLASS = "other"


class Reviewer:
    """Its methods take the asks and the answers as the log has them. Making the candidates is the slow part."""

    def __init__(self, folder: AuditFolder, cells: Cells, candidates: Review | None = None) -> None:
        self.folder = folder
        self.cells = cells
        # A pool holds the plan's rows, so it is made again if the plan has outgrown it.
        if candidates is None or not np.isin(folder.audit.plan.rows, candidates._pool.rows.position).all():
            candidates = candidates_of(folder, cells)
        self.candidates = candidates

    def looks(self, asks: Sequence[Ask], answers: Answers) -> Looks:
        codes = answer_codes(list(answers.values()), self.candidates.classes)
        positions = np.array(list(answers), dtype=int)
        self.candidates._pool.check_answers(positions, codes)
        return self.folder.audit.plan._with_sample(
            Looks(tuple(asks), answers_of(positions, codes)), self.folder.audit.version
        )

    def refit(self, asks: Sequence[Ask], answers: Answers) -> Progress:
        return Progress(self.candidates._audit, self.candidates._pool, self.looks(asks, answers))

    def choose(
        self, progress: Progress, asks: Sequence[Ask], answers: Answers, *, size: int, budget: int | None = None
    ) -> list[Ask]:
        """The entries to add to the log for a round of `size` questions. `progress` may be stale."""
        looks = self.looks(asks, answers)
        version = self.folder.audit.version
        return next_asks(progress, looks, size=size, seed=self.candidates._seed, budget=budget, version=version)

    def waiting(self, asks: Sequence[Ask], answers: Answers) -> list[int]:
        """The rows that were asked about and have no answer, in order."""
        return [ask.position for ask in open_asks(self.candidates._pool, self.looks(asks, answers))]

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
            outlook=progress.outlook,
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


def estimate_to_train_on(path: Path, labels: np.ndarray) -> NoiseEstimate:
    return AuditFolder.open(path).audit.estimate


def first_sample(audit: Audit, asks: Sequence[Ask], answers: Answers) -> list[Ask]:
    looks = Looks(tuple(asks), tuple(Answer(position, 0) for position in answers))
    return [ask for ask in audit.plan._with_sample(looks, audit.version).asks if ask not in set(asks)]


def remaining_of(progress: Progress) -> tuple[float, float, float] | None:
    """The share that is still wrong and its interval, once a random row has an answer."""
    if progress.estimate.check is None:
        return None
    return (*progress.remaining,)


def _decided_rows(progress: Progress) -> Block:
    """The rows of the whole table that an answer decides or that the model relabels, in order."""
    beliefs = progress.beliefs
    rows = progress.audit._rows

    def is_decided(block: Block) -> np.ndarray:
        return (beliefs.answers_of(block) >= 0) | (beliefs.source(block) == MODEL)

    count = rows.total(lambda block: np.array([is_decided(block).sum()]))
    return rows.smallest(lambda block: block.position, lambda block: np.where(is_decided(block), 0, -1), count)
