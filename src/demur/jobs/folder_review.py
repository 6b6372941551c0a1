"""An audit folder as the review page and `apply` work with it."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from demur._core.cells.spellings import unescape
from demur._core.errors import InputError, Position, listed
from demur.jobs.job_options import Unheard
from demur.jobs.review_desk import Progress as ShownProgress
from demur.jobs.review_desk import RowCard, Share
from demur.jobs.reviewer import Reviewer
from demur.jobs.verify_job import VerifyJob
from demur.review.progress import Progress
from demur.workspace.folder import AuditFolder
from demur.workspace.log import AnswerLog, Entry, History
from demur.workspace.state import Corrections, ReviewStanding

# Without --budget: a fifth of the rows, which is where most of the gain lies, but no more than a sitting.
_BUDGET_SHARE = 0.2
_LEAST_BUDGET = 50
_MOST_BUDGET = 400


@dataclass(frozen=True, eq=False)
class _Fit:
    progress: Progress
    standing: ReviewStanding
    given_wrong: Share | None


class FolderReview:
    """A `ReviewDesk`. All of its state is in the folder's log, which other processes may add to at any time."""

    def __init__(self, folder: AuditFolder, budget: int | None) -> None:
        self._log = AnswerLog(folder.path)
        self._reviewer = Reviewer(folder, folder.cells())
        self._reading = threading.Lock()
        self._last_read: tuple[object, History] = (None, History())
        rows = sum(folder.audit.source.file_rows.values())
        self._budget = budget or int(min(np.clip(_BUDGET_SHARE * rows, _LEAST_BUDGET, _MOST_BUDGET), rows))
        self._fit = self._fitted()

    @classmethod
    def open(cls, folder: Path, *, budget: int | None) -> Self:
        """With any new answers in the check sheets taken in first. `budget` is the looks planned in all."""
        VerifyJob(folder=folder).take_in_any()
        return cls(AuditFolder.open(folder), budget)

    @property
    def title(self) -> str:
        return ", ".join(self._reviewer.folder.audit.source.file_rows)

    @property
    def classes(self) -> list[str]:
        return self._reviewer.folder.audit.classes

    def waiting(self) -> list[int]:
        history = self._history()
        return self._reviewer.waiting(history.asks, history.answers())

    def card(self, position: int) -> RowCard:
        history = self._history()
        measures = self._purpose(position, history) == "measure"
        source = self._reviewer.folder.audit.source
        texts = self._reviewer.cells.frame(np.array([position]), source.columns).iloc[0]
        row = dict(zip(source.uses, map(unescape, texts), strict=True))
        hidden = source.telling_columns if measures else {source.label}
        paths = {name: source.pictures(name, [row[name]], np.array([position]))[0] for name in source.picture_folders}
        given_label, guess = (None, None) if measures else self._label_and_guess(position)
        # Where each file is a class, its name is the label. The rows of a folder of pictures are in order of class.
        hides_file = measures and (source.label is None or bool(paths))
        entry = history.latest().get(position)
        return RowCard(
            position=position,
            name="A row drawn at random" if hides_file else f"Row {source.where(position)}",
            cells=[(name, text) for name, text in row.items() if name not in hidden],
            pictures=[(name, path) for name, path in paths.items() if path is not None],
            measures=measures,
            given_label=given_label,
            guess=guess,
            answer=None if entry is None else entry.answer,
            note="" if entry is None else entry.note or "",
        )

    def record(self, position: int, answer: str | None, *, who: str, note: str) -> None:
        self._purpose(position, self._history())
        if answer is not None and answer not in (*self.classes, "?", "other"):
            raise InputError(f"{listed([answer])} is not one of the classes {listed(self.classes)}, ? or other.")
        self._log.append([Entry(position=position, answer=answer, origin="page", who=who, note=note or None)])

    def progress(self) -> ShownProgress:
        fit = self._fit
        answers = self._history().answers()
        candidates = self._reviewer.candidates._pool
        given = candidates.rows.given[candidates.index_of(np.array(list(answers), dtype=int))].tolist()
        names = [*self.classes, None]  # the code of a missing label is -1
        remaining = fit.standing.remaining
        return ShownProgress(
            answered=len(answers),
            budget=self._budget,
            corrected=sum(
                answer not in (names[code], "?") for answer, code in zip(answers.values(), given, strict=True)
            ),
            relabelled=fit.standing.relabelled,
            given_wrong=fit.given_wrong,
            still_wrong=None if remaining is None else Share(value=remaining[0], low=remaining[1], high=remaining[2]),
            worth_continuing=fit.standing.worth_continuing,
            advice=fit.standing.outlook,
        )

    def refit(self) -> None:
        self._fit = self._fitted()

    def ask(self, count: int) -> int:
        while True:  # another process may ask at the same moment, and each draw must know of all before it
            history = self._history()
            new = self._reviewer.choose(
                self._fit.progress, history.asks, history.answers(), size=count, budget=self._budget
            )
            if self._log.add_asks(new, after=len(history.asks)):
                return sum(ask.purpose != "known" for ask in new)

    def write_results(self) -> None:
        if self._history().entries:
            VerifyJob(folder=self._log.folder, needs_answers=False).run(Unheard(), candidates=self._reviewer.candidates)

    def corrections(self) -> Corrections:
        """As of the last refit."""
        return self._reviewer.corrections(self._fit.progress)

    def _history(self) -> History:
        with self._reading:
            stamp = self._log.stamp()
            if stamp != self._last_read[0]:
                self._last_read = (stamp, self._log.read())
            return self._last_read[1]

    def _fitted(self) -> _Fit:
        history = self._history()
        # `verify --more` may have drawn further rows since the folder was opened.
        before = self._reviewer
        self._reviewer = Reviewer(before.folder.caught_up(history, ()), before.cells, before.candidates)
        progress = self._reviewer.refit(history.asks, history.answers())
        found = progress.estimate
        low, high = found.wrong_share_interval.tolist()
        return _Fit(
            progress=progress,
            standing=self._reviewer.standing(progress, history.asks, np.empty(0, int)),
            given_wrong=None if found.check is None else Share(value=found.wrong_share, low=low, high=high),
        )

    def _purpose(self, position: int, history: History) -> str:
        for ask in history.asks:
            if ask.position == position and ask.purpose in ("measure", "fix"):
                return ask.purpose
        raise InputError("The review has not asked about ", Position(position), ".")

    def _label_and_guess(self, position: int) -> tuple[str | None, str]:
        candidates = self._reviewer.candidates._pool
        row = candidates.rows[candidates.index_of(np.array([position]))]
        chances = self._fit.progress.beliefs.model.posterior_given_label(row)[0, : len(self.classes)]
        given = int(row.given[0])
        return None if given < 0 else self.classes[given], self.classes[int(chances.argmax())]
