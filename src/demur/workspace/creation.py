"""A new audit folder, with any answers and draws that it takes over from an earlier version of its table.

An answer is about an item, so it holds wherever the item has moved and whatever its label is now. A random draw goes
on measuring only if the table was not changed because of what the draws found.
"""

import logging
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from demur._core.cells.kinds import as_text
from demur._core.cells.spellings import find_columns, fold, has_names, match_labels
from demur._core.errors import InputError, Notice, listed
from demur._core.files import check_replaceable, checksum, make_folder, move_in, set_aside, staged
from demur._core.row_keys import GONE, RowKeys, match_rows, steady_columns
from demur._core.tags import codes_of_bits
from demur.audit.row_store import RESULT_PARTS, SCORE_PARTS, RowStore
from demur.noise.estimate import NoiseEstimate
from demur.persist.archive import load, save
from demur.pretrained.column_vectors import EmbeddedTable, plain_table
from demur.review.brief import Brief
from demur.review.review import SAMPLED_IN_POOL
from demur.survey.looks import Ask, Looks
from demur.tables.tag_columns import shared_codes
from demur.workspace.cells import Cells, write_features
from demur.workspace.folder import AuditFolder, Page
from demur.workspace.intake import kept_notice, sheet_files
from demur.workspace.log import LOG, VERSION, AnswerLog, Entry, History
from demur.workspace.sheet import sheet_cells
from demur.workspace.state import (
    ANSWER,
    CELLS,
    FEATURE_KINDS,
    FEATURES,
    LOCK,
    OLD_CELLS,
    STATE,
    VIEWS,
    Audit,
    Focus,
    FolderLock,
    InputFiles,
    Lineage,
    Source,
)
from demur.workspace.twins import changed_twins
from demur.workspace.views import Standing
from demur.workspace.vocabulary import TagVocabulary

_OTHER_FOLDER = "For a new audit, choose another folder (--out)."
_MOST_CHANGED_SHARE = 0.9  # of the answered rows that keep their IDs, for those to name the same items
# Mistakes that the draws found are taken to have been mended on purpose if this share of them is gone, or more of them
# than chance would allow at this level. The level is generous, since a false alarm only costs new draws.
_MENDED_SHARE = 0.5
_MENDED_LEVEL = 0.1
_DRAWS_RETIRED = Notice(
    "review_not_measured",
    "Mistakes that the earlier random rows showed have been corrected or removed, so those rows no longer stand for "
    "the rest. Their answers are kept, but it takes new random rows to measure this table: fill in check.csv.",
)

_log = logging.getLogger("demur")


def open_earlier(path: Path, *, has_tags: bool = False) -> AuditFolder:
    """The folder whose answers are to be carried over."""
    earlier = AuditFolder.open(path)
    if earlier.audit.partitioning is not None:
        raise InputError(f"--answers takes the audit of a file, and {path} is that of a folder of Parquet files.")
    check_alike(earlier, has_tags=has_tags)
    if not earlier.history.standing:
        raise InputError(f"{path} has no answers to carry over. Leave out --answers.")
    return earlier


def check_alike(folder: AuditFolder, *, has_tags: bool) -> None:
    """Answers about one label a row say nothing of a row's other tags, and the other way round."""
    if has_tags and folder.audit.tags is None:
        raise InputError(f"The audit in {folder.path} is of one label a row, so it does not go with --tags.")
    if not has_tags and folder.audit.tags is not None:
        raise InputError(f"The audit in {folder.path} is of several tags a row. Name their column with --tags.")


def check_free(folder: Path, inputs: Sequence[Path] = (), earlier: AuditFolder | None = None) -> None:
    """Refuse a folder that a new audit cannot be written in, or not without harm. Call it before any long work."""
    for path in inputs:
        if path.is_dir() or _was_on_dask(folder):
            check_replaceable(folder / RESULT_PARTS, path)
            check_replaceable(folder / SCORE_PARTS, path)
        for output in (folder / name for name in (*VIEWS, STATE, CELLS, FEATURES, OLD_CELLS)):
            if path.exists() and output.exists() and path.samefile(output):
                raise InputError(f"The audit would overwrite its input, {path}. Choose another folder (--out).")
    if not (folder / STATE).exists() and not (folder / LOG).exists():
        for path in filter(Path.exists, (folder / name for name in (CELLS, FEATURES, OLD_CELLS))):
            raise InputError(f"The audit would overwrite {path}, which is not an audit's. {_OTHER_FOLDER}")
    with staged(folder):
        pass
    with _as_holding_answers(folder / LOG):
        entries = AnswerLog(folder).read().entries
    # Those that were carried over before can be again, as they must after a command that was stopped.
    is_other = earlier is not None and not (folder.exists() and earlier.path.samefile(folder))
    copies = {(entry.time, entry.who) for entry in earlier.history.entries} if earlier and is_other else set()
    answered = {entry.position for entry in entries if (entry.time, entry.who) not in copies}
    drawn, old_answers = _as_left(folder)
    if answered or old_answers:
        count = len(answered | old_answers)
        raise InputError(f"{folder} has answers for {count:,} rows, so it was left alone. {_OTHER_FOLDER}")
    for path in sheet_files(folder):
        with _as_holding_answers(path):
            count = 0 if checksum(path) in drawn else sum(bool(fold(as_text(one))) for one in sheet_cells(path)[ANSWER])
        if count:
            raise InputError(
                f"{path} has answers in {count:,} rows, so it was left alone. `demur verify` takes them in. "
                f"{_OTHER_FOLDER} Or move that file away."
            )


def create_audit(
    path: Path,
    found: NoiseEstimate,
    source: Source,
    rows: RowStore,
    *,
    page: Page,
    check: int,
    checkers_right: bool,
    seed: int,
    brief: Brief | None = None,
    focus: Focus | None = None,
    X: pd.DataFrame | EmbeddedTable | None = None,
    inputs: Sequence[Path] = (),
    input_files: InputFiles | None = None,
    earlier: AuditFolder | None = None,
    ignored: Collection[str] = (),
) -> Standing:
    """Draw `check` rows and write the folder. `X` has the features, and `ignored` the columns that --ignore names."""
    _log.info("Writing %s", path)
    plan = replace(found, _features=None).plan_check(check, checkers_right=checkers_right, random_state=seed)
    brief = brief or Brief()
    # A review that measures draws by segment and by prompt, which a plan knows nothing of.
    is_planned = brief.goal != "measure" or rows.partitioning is not None
    plan = plan if is_planned else replace(plan, _drawn=plan._drawn[:0], _stratum=plan._stratum[:0])
    listed_rows = rows.listed(found)
    held = None if listed_rows is None else np.union1d(listed_rows.position, plan.extend(SAMPLED_IN_POOL).rows)
    parts = rows.cells(held)
    if parts is None:
        raise InputError("The input changed while demur was using it. Run the command again.")
    cells = replace(Cells.of(parts, list(source.uses), held), fetch=rows.cells)
    features = plain_table(X) if X is not None and X.shape[1] else None
    audit = Audit(
        plan=plan,
        source=source,
        checksums={},
        brief=brief,
        focus=focus or Focus(),
        input_files=input_files,
        made_in=str(path.absolute()),
        vectors=X.columns if isinstance(X, EmbeddedTable) else {},
        partitioning=rows.partitioning,
    )
    carried = None if earlier is None else _Carrying(earlier, audit, cells, features, ignored).carried()

    with _made(path), FolderLock(path).draft() as draft:
        cells.write(draft / CELLS)
        if features is not None:
            write_features(features, draft / FEATURES)
        checksums = {file.name: checksum(file) for file in draft.iterdir()}
        audit = replace(audit, checksums=checksums, lineage=None if carried is None else carried.lineage)
        save(audit, draft / STATE)
        rows.write_scores(draft.resolve(), found)

        new = AuditFolder(draft, audit, rows)
        new.cells = cells
        new.start_log()
        if carried is not None:
            new.notices += carried.notices
            with new.log.writing() as changes:
                for name in carried.classes:
                    changes.add_class(name)
                changes.add_asks(carried.asks)
                changes.add_entries(carried.entries)
        new.issue(next_looks=0 if is_planned else check)
        new.renew_sheets(must=True)
        standing = new.draw(page)
        check_free(path, inputs, earlier)  # answers may have been saved in the meantime
        notices = _take_over(path, draft)
    standing.folder = path
    standing.notices = [*([] if earlier is None else earlier.notices), *standing.notices, *notices]
    return standing


@contextmanager
def _as_holding_answers(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(
            f"{path} may hold a person's answers, so it was left alone. {_OTHER_FOLDER} ({error})"
        ) from error


def _as_left(folder: Path) -> tuple[set[str], set[int]]:
    """Of any audit in the folder: the checksums of its own files, and the answered rows that its log lacks."""
    log = AnswerLog(folder)
    if log.version() == VERSION:
        return log.drawn(), set()
    with suppress(InputError):  # a saved audit that cannot be read has no answers to lose
        saved = load(folder / STATE) if (folder / STATE).is_file() else None
        if isinstance(saved, Audit) and saved.legacy is not None:
            return set(saved.checksums.values()), set(saved.legacy.answers)
    return set(), set()


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """The folder, made if need be. A failed audit leaves none that it made."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    if made:
        make_folder(folder)
    try:
        yield
    finally:
        if made and [path.name for path in folder.iterdir()] in ([], [LOCK]):
            (folder / LOCK).unlink(missing_ok=True)
            for path in made:
                with suppress(OSError):
                    path.rmdir()


def _was_on_dask(folder: Path) -> bool:
    """Whether it has the subfolders of such an audit, which a new one removes."""
    return any(folder.glob(f"{RESULT_PARTS}/demur-*.parquet"))


def _take_over(folder: Path, draft: Path) -> list[Notice]:
    """Move the new audit in. Without its saved audit, which goes first and comes last, the folder is none."""
    drawn, _ = _as_left(folder)
    (folder / STATE).unlink(missing_ok=True)
    notices = []
    for old in dict.fromkeys([*(folder / name for name in VIEWS if (folder / name).is_file()), *sheet_files(folder)]):
        if checksum(old) in drawn:
            old.unlink()
        elif (draft / old.name).exists():
            notices.append(kept_notice(old, set_aside(old)))
    for name in (FEATURES, OLD_CELLS, f"{LOG}-journal"):
        (folder / name).unlink(missing_ok=True)
    was_on_dask = _was_on_dask(folder)
    for name in (SCORE_PARTS, RESULT_PARTS):
        if was_on_dask or (draft / name).exists():
            shutil.rmtree(folder / name, ignore_errors=True)
        if (draft / name).exists():
            (draft / name).replace(folder / name)
    files = [draft / name for name in (LOG, CELLS, FEATURES, *VIEWS, STATE)]
    move_in([file for file in files if file.exists()], folder)
    return notices


class Items(NamedTuple):
    """What the rows of a table are known by."""

    cells: pd.DataFrame
    ids: np.ndarray | None


def items_in_both(
    earlier: AuditFolder,
    new: Source,
    texts: Callable[[str], pd.Series],
    features: pd.DataFrame | None,
    ignored: Collection[str],
) -> tuple[Items, Items]:
    """Those of a folder's table and of a new one, whose columns as written `texts` gives, and `features` as typed.

    A row is known by the features, or without any by the other content. The audit need not have named the ID column.
    """
    old = earlier.audit.source
    ignored = {*ignored, *changed_twins(earlier, new, texts)}
    uses = {name: {use, new.uses[name]} for name, use in old.uses.items() if name in new.uses}
    content = [name for name in uses if uses[name] <= {*FEATURE_KINDS, "ignored"} and name not in ignored]
    names = [name for name in content if uses[name] != {"ignored"}] or content
    if not names and new.id_column is None:
        names = [name for name in uses if old.uses[name] == "scores"]
    typed = set() if earlier.features is None or features is None else set(earlier.features) & set(features)
    typed -= set(new.picture_folders)
    has_ids = new.id_column is not None and has_names(list(old.uses), [new.id_column])
    id_names = find_columns([str(new.id_column)], list(old.uses)) if has_ids else {}

    def items(texts: Callable[[str], pd.Series], features: Any, id_columns: Collection[str]) -> Items:
        cells = pd.DataFrame({name: features[name] if name in typed else texts(name) for name in names})
        return Items(cells, next((texts(name).to_numpy() for name in id_columns), None))

    old_items = items(lambda name: earlier.cells.column(name).to_pandas(), earlier.features, id_names.values())
    return old_items, items(texts, features, id_names)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Carried:
    """By positions in the new table."""

    entries: Sequence[Entry]
    asks: Sequence[Ask]
    classes: Sequence[str]  # that checkers added, and that no label of the new table has
    lineage: Lineage
    notices: Sequence[Notice]


class _Carrying:
    """From an earlier folder to the audit of a new table."""

    def __init__(
        self, earlier: AuditFolder, audit: Audit, cells: Cells, features: pd.DataFrame | None, ignored: Collection[str]
    ) -> None:
        earlier.take_in()  # the new audit may have taken a while
        self._earlier = earlier
        self._audit = audit
        self._cells = cells
        self._features = features
        self._ignored = ignored
        self._history = earlier.history
        self._old_given, self._given = (
            one.plan.estimate._rows.column(lambda block: block.given) for one in (earlier.audit, audit)
        )
        # The old labels as codes of the new classes, or as a code that no class has.
        codes = pd.Index(audit.classes).get_indexer(match_labels(earlier.audit.classes, audit.classes)[0])
        self._old_labels = np.append(np.where(codes < 0, len(audit.classes), codes), -1)[self._old_given]
        if earlier.audit.tags is not None and audit.tags is not None:
            self._old_labels, self._given = shared_codes(earlier.audit.tags, audit.tags)

    def carried(self) -> _Carried:
        earlier = self._earlier
        history = self._history
        moved, notices = self._moved()
        is_lacking = match_labels(history.added_classes, self._audit.classes)[1]
        added = list(compress(history.added_classes, is_lacking))
        entries, class_notices = self._entries(moved, [*self._audit.classes, *added])
        entries, tag_notices = self._with_new_tags(entries, [*self._audit.classes, *added])
        answers = History(entries=entries).standing
        kept, count = (sum(map(len, by_row.values())) for by_row in (answers, history.standing))
        message = f"{kept:,} of the {count:,} answers in {earlier.path} were carried over."
        if kept < count:
            message += " The others are for rows that are gone or have changed, and stay in that folder."
        notices = [Notice("answers_carried", message), *notices, *class_notices, *tag_notices]

        plan = earlier.plan(history.plan_size)
        looks = plan._with_sample(history.looks(earlier.audit.vocabulary), earlier.audit.version)
        old_asks = looks.asks[len(plan.estimate._looks.asks) :]  # a column of true labels stays with its table
        asks = list(Looks(old_asks).moved(moved).asks)
        if self._were_mended_on_purpose(old_asks, moved):
            asks = []
            notices.append(_DRAWS_RETIRED)
        # Without an ask, an answer that was carried over could pass for that of a new draw.
        named = {ask.position for ask in asks if ask.purpose not in ("sample", "again")}
        asks += [Ask(position, "known", version=earlier.audit.version) for position in answers if position not in named]
        return _Carried(entries=entries, asks=asks, classes=added, lineage=self._lineage(moved), notices=notices)

    def _moved(self) -> tuple[np.ndarray, list[Notice]]:
        """Each old row's new position, or GONE. A row whose cells have changed is gone, even under its ID."""
        earlier = self._earlier
        old, new = items_in_both(
            earlier,
            self._audit.source,
            lambda name: self._cells.column(name).to_pandas(),
            self._features,
            self._ignored,
        )
        old_keys, new_keys = RowKeys.of(*old), RowKeys.of(*new)
        moved = match_rows(old_keys, new_keys, labels=(self._old_labels, self._given))
        if moved is None:
            raise InputError(
                f"The columns that this table shares with that of {earlier.path} do not tell its rows apart. Name a "
                "column that does in both, with --id."
            )
        answered = np.array(list(self._history.standing))
        by_id = match_rows(replace(old_keys, cells=None), new_keys)
        changed = answered[:0] if by_id is None else answered[by_id[answered] != moved[answered]]
        kept = np.count_nonzero(moved[answered] != GONE)
        if len(changed) >= _MOST_CHANGED_SHARE * (kept + len(changed)):
            altered = old.cells.columns.difference(steady_columns(old.cells, new.cells))
            advice = f" Most cells differ in {listed(altered)}. If those are the same items, --ignore it."
            raise InputError(
                f"Few or none of the rows that are answered in {earlier.path} are in this table with the same cells"
                f"{'' if by_id is None else ' and the same ID'}.{advice if len(altered) else ''} If the same judge "
                f"labelled a new batch, measure it with --earlier {earlier.path} in place of --answers."
            )
        if not len(changed):
            return moved, []
        message = (
            f"{len(changed):,} answered rows of {earlier.path} now hold other cells, such as its row "
            f"{earlier.audit.source.files.where(changed[0])}. They count as new items, without their answers."
        )
        return moved, [Notice("items_changed", message)]

    def _entries(self, moved: np.ndarray, classes: Sequence[str]) -> tuple[list[Entry], list[Notice]]:
        """The whole history of each row that is still there, with who gave each answer and when."""
        kept = [entry for entry in self._history.entries if moved[entry.position] != GONE]
        answers, unknown = replace(self._audit.vocabulary, classes=classes).match([entry.answer for entry in kept])
        entries = [
            replace(entry, position=int(moved[entry.position]), answer="?" if is_unknown else answer)
            for entry, answer, is_unknown in zip(kept, answers, unknown, strict=True)
        ]
        lost = sorted({str(entry.answer) for entry, is_unknown in zip(kept, unknown, strict=True) if is_unknown})
        message = f"The answer {listed(lost)} names what the labels no longer have, so it counts as ?."
        return entries, [Notice("items_changed", message)] if lost else []

    def _with_new_tags(self, entries: list[Entry], classes: Sequence[str]) -> tuple[list[Entry], list[Notice]]:
        """An answer says nothing of a tag that its checker was not offered, so the row keeps that as it is given."""
        is_new = match_labels(self._audit.classes, self._earlier.audit.classes)[1]
        if self._audit.tags is None or not is_new.any():
            return entries, []
        vocabulary = TagVocabulary(classes)
        kept = codes_of_bits(self._audit.tags.values & is_new)
        entries = [
            replace(one, answer=vocabulary.text(code | kept[one.position]))
            if (code := vocabulary.code(one.answer)) >= 0
            else one
            for one in entries
        ]
        message = (
            f"The earlier answers know nothing of the tag {listed(compress(self._audit.classes, is_new))}, and count "
            "as agreeing with the table on it. To measure its mistakes, audit the table without --answers."
        )
        return entries, [Notice("items_changed", message)]

    def _lineage(self, moved: np.ndarray) -> Lineage:
        """A row that the earlier draws could not reach, for want of a label or by trust, counts as new."""
        old = self._earlier.audit
        was_drawable = (moved != GONE) & (self._old_given >= 0) & ~old.plan.estimate.trusted[self._old_given]
        since_version = np.full(len(self._given), old.version + 1)
        since_version[moved[was_drawable]] = 0 if old.lineage is None else old.lineage.since_version[was_drawable]
        return Lineage(version=old.version + 1, since_version=since_version)

    def _were_mended_on_purpose(self, asks: Sequence[Ask], moved: np.ndarray) -> bool:
        """Whether the mistakes that the draws found were corrected or removed more often than other rows were changed.

        The drawn rows would then look better than the rest of the table, which they stand for.
        """
        is_changed = (moved == GONE) | (self._given[moved] != self._old_labels)
        drawn = {ask.position for ask in asks if ask.is_random}
        if not is_changed[list(drawn)].any():
            return False
        done = self._earlier.corrections()
        found_wrong = [row for row in done.positions[done.is_checked & done.is_changed].tolist() if row in drawn]
        mended = int(is_changed[found_wrong].sum())
        if mended == 0:
            return False
        unchecked = np.delete(is_changed, list(self._history.standing))
        by_chance = unchecked.mean() if len(unchecked) else 1.0
        is_beyond_chance = binomtest(mended, len(found_wrong), by_chance, alternative="greater").pvalue < _MENDED_LEVEL
        return bool(mended >= _MENDED_SHARE * len(found_wrong) or is_beyond_chance)
