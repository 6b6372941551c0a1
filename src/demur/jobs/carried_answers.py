"""The answers and draws of an earlier audit, carried to a new version of its table by an ID column.

An answer is about an item, so it holds wherever the item has moved and whatever its label is now. A random draw goes
on measuring only if the table was not changed because of what the draws found.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from demur._core.cells.column_names import find_columns
from demur._core.cells.kinds import as_text
from demur._core.cells.spellings import match_answers, match_labels, unescape
from demur._core.errors import InputError, Notice, listed
from demur._core.row_keys import GONE
from demur.jobs.job_options import Unheard
from demur.jobs.reviewer import first_sample
from demur.jobs.row_matching import are_other_items, checked_ids, new_positions
from demur.jobs.verify_job import VerifyJob
from demur.survey.looks import Ask
from demur.tables.table import Table
from demur.workspace.folder import AuditFolder, WrittenAudit
from demur.workspace.log import AnswerLog, Entry, History
from demur.workspace.state import Lineage, Source

# The uses of columns that may change while the item stays.
_NOT_OF_THE_ITEM = ("label", "id", "scores", "true-labels", "votes", "tally", "weight")
# Mistakes that the draws found are taken to have been mended on purpose if this share of them is gone, or more of them
# than chance would allow at this level. The level is generous, since a false alarm only costs new draws.
_MENDED_SHARE = 0.5
_MENDED_LEVEL = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class Carried:
    """By positions in the new table."""

    entries: Sequence[Entry]
    asks: Sequence[Ask]
    lineage: Lineage
    notices: Sequence[Notice]

    def add_to(self, written: WrittenAudit) -> WrittenAudit:
        """The asks go first: without them, an answer that was carried over could pass for that of a new draw."""
        log = AnswerLog(written.folder)
        log.add_asks(self.asks, after=0)
        log.append(self.entries)
        updated = VerifyJob(folder=written.folder, needs_answers=False, renews_sheets=True).run(Unheard())
        return replace(updated, notices=[*written.notices, *self.notices, *updated.notices])


@dataclass(frozen=True, eq=False, kw_only=True)
class EarlierAudit:
    folder: AuditFolder
    history: History
    cells: pd.DataFrame  # as text, under the user's names

    @classmethod
    def open(cls, path: Path) -> Self:
        """With any answers that are only in its sheets taken in first."""
        if AuditFolder.open(path).audit.is_partitioned:
            raise InputError(f"--answers takes the audit of a file, and {path} is that of a folder of Parquet files.")
        VerifyJob(folder=path).take_in_any()
        folder = AuditFolder.open(path)
        history = AnswerLog(path).read()
        if not history.answers():
            raise InputError(f"{path} has no answers to carry over. Leave out --answers.")
        source = folder.audit.source
        cells = folder.cells()
        frame = cells.frame(np.arange(len(cells)), source.columns).set_axis(list(source.uses), axis=1)
        return cls(folder=folder, history=history, cells=frame)

    def carry(self, table: Table, source: Source, ids: pd.Index, labels: np.ndarray) -> Carried:
        """`ids` and `labels` are those of the new table, whose columns' uses are in `source`."""
        classes = sorted(set(labels) - {None})
        moved, notices = self._moved(table, source, ids)
        entries, unknown_classes = self._entries(moved, classes)
        answers = History(entries=entries).answers()
        old_answers = len(self.history.answers())
        message = f"{len(answers):,} of the {old_answers:,} answers in {self.folder.path} were carried over."
        if len(answers) < old_answers:
            message += " The others are for rows that are gone, and stay in that folder."
        notices = [Notice("answers_carried", message), *notices, *unknown_classes]

        audit = self.folder.audit
        old_asks = [*first_sample(audit, self.history.asks, self.history.answers()), *self.history.asks]
        asks = [ask._replace(position=GONE if ask.position == GONE else int(moved[ask.position])) for ask in old_asks]
        if self._were_mended_on_purpose(old_asks, moved, labels, classes):
            asks = []
            notices.append(_DRAWS_RETIRED)
        named = {ask.position for ask in asks if ask.purpose != "sample"}
        asks += [Ask(position, "known", version=audit.version) for position in answers if position not in named]
        return Carried(entries=entries, asks=asks, lineage=self._lineage(moved, len(ids)), notices=notices)

    def _moved(self, table: Table, source: Source, ids: pd.Index) -> tuple[np.ndarray, list[Notice]]:
        """Each old row's new position, or GONE. An answered row whose ID now stands for another item is gone too."""
        old = self.folder.audit.source
        id_name = next(name for name, use in source.uses.items() if use == "id")
        try:
            old_name = find_columns([id_name], list(old.uses))[id_name]
        except InputError as error:
            raise InputError(f"The table of {self.folder.path} cannot be matched by --id. {error}") from error
        where = f"In {self.folder.path}, the column {old_name!r}"
        moved = new_positions(checked_ids(self.cells[old_name].map(unescape), where=where, files=old.files), ids)

        answered = np.array([position for position in self.history.answers() if moved[position] != GONE], dtype=int)
        shared = [
            name
            for name, use in old.uses.items()
            if name in source.uses and use not in _NOT_OF_THE_ITEM and source.uses[name] not in _NOT_OF_THE_ITEM
        ]
        now = pd.DataFrame({name: table.cells_of(name).iloc[moved[answered]].map(as_text).tolist() for name in shared})
        others = answered[are_other_items(self.cells.iloc[answered][shared].map(unescape), now)]
        if 2 * len(others) >= len(answered):
            raise InputError(
                f"Few or none of the rows that are answered in {self.folder.path} are in this table with the same "
                f"{id_name!r} and the same cells. Name a column that keeps each item's value from version to version."
            )
        if not len(others):
            return moved, []
        message = (
            f"{len(others):,} answered rows hold other cells than before, such as {listed([ids[moved[others[0]]]])}. "
            "They count as new items, without their answers."
        )
        moved[others] = GONE
        return moved, [Notice("items_changed", message)]

    def _entries(self, moved: np.ndarray, classes: list[str]) -> tuple[list[Entry], list[Notice]]:
        """The whole history of each row that is still there, with who gave each answer and when."""
        kept = [entry for entry in self.history.entries if moved[entry.position] != GONE]
        answers, unknown = match_answers([entry.answer for entry in kept], classes)
        entries = [
            replace(entry, position=int(moved[entry.position]), answer="?" if is_unknown else answer)
            for entry, answer, is_unknown in zip(kept, answers, unknown, strict=True)
        ]
        lost = sorted({str(entry.answer) for entry, is_unknown in zip(kept, unknown, strict=True) if is_unknown})
        message = f"The class {listed(lost)} is no longer among the labels, so answers that name it count as ?."
        return entries, [Notice("answer_class_gone", message)] if lost else []

    def _lineage(self, moved: np.ndarray, rows: int) -> Lineage:
        """A row that the earlier draws could not reach, for want of a label or by trust, counts as new."""
        audit = self.folder.audit
        findings = audit.plan.estimate
        given = findings._rows.column(lambda block: block.given)
        was_drawable = (moved != GONE) & (given >= 0) & ~findings.trusted[given]
        since_version = np.full(rows, audit.version + 1)
        since_version[moved[was_drawable]] = 0 if audit.lineage is None else audit.lineage.since_version[was_drawable]
        return Lineage(version=audit.version + 1, since_version=since_version)

    def _were_mended_on_purpose(
        self, asks: Sequence[Ask], moved: np.ndarray, labels: np.ndarray, classes: list[str]
    ) -> bool:
        """Whether the mistakes that the draws found were corrected or removed more often than other rows were changed.

        The drawn rows would then look better than the rest of the table, which they stand for.
        """
        audit = self.folder.audit
        answers = self.history.answers()
        given = audit.plan.estimate._rows.column(lambda block: block.given)
        old_labels = np.array([*audit.classes, None], dtype=object)[given]
        respelled = np.array([*match_labels(audit.classes, classes)[0], None], dtype=object)[given]
        is_changed = (moved == GONE) | (labels[moved] != respelled)

        drawn = {ask.position for ask in asks if ask.is_random}
        found_wrong = [row for row in drawn if answers.get(row, "?") != "?" and answers[row] != old_labels[row]]
        mended = int(is_changed[found_wrong].sum())
        if mended == 0:
            return False
        unchecked = np.delete(is_changed, list(answers))
        by_chance = unchecked.mean() if len(unchecked) else 1.0
        is_beyond_chance = binomtest(mended, len(found_wrong), by_chance, alternative="greater").pvalue < _MENDED_LEVEL
        return bool(mended >= _MENDED_SHARE * len(found_wrong) or is_beyond_chance)


_DRAWS_RETIRED = Notice(
    "draws_retired",
    "Mistakes that the earlier random rows showed have been corrected or removed, so those rows no longer stand for "
    "the rest. Their answers are kept, but it takes new random rows to measure this table: fill in check.csv.",
)
