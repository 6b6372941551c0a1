"""Where an audit stands, and the files that are drawn from that: summary.json, rows.csv and those about people."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from demur import __version__
from demur._core.errors import Notice
from demur._core.interval import Interval
from demur._core.rows import Block
from demur._core.summary import Summary
from demur.noise.annotators import Panel, most_harmful_first, vote_values
from demur.noise.detected import detected_content
from demur.noise.estimate import NoiseEstimate
from demur.noise.tags import TagEstimate, share_sentence
from demur.noise.twins import shown_twins
from demur.noise.wording import class_table, left_sentence, samples_headline
from demur.review.progress import Progress
from demur.review.review import answers_frame
from demur.review.tags.progress import TagProgress
from demur.tables.csv_writing import csv_header, csv_lines, write_csv
from demur.tables.reading import stem
from demur.workspace.cells import Cells
from demur.workspace.intake import exposure_notices
from demur.workspace.log import History, Seat
from demur.workspace.shares import TrueShares
from demur.workspace.state import (
    ANNOTATOR_FLIPS,
    ANNOTATORS,
    ANSWER,
    ANSWERS,
    CHECK,
    CHECKERS,
    DETECTED_COLUMNS,
    FORMAT_VERSION,
    NEXT_VOTES,
    RESULT_COLUMNS,
    ROWS,
    SHARES,
    SUMMARY,
    WORKBOOK,
    Audit,
)
from demur.workspace.vocabulary import NO_CLASS, TagVocabulary

# The audit has given this advice on its features and classes, and the figures of a check do not depend on it.
_TOLD_BEFORE_THE_CHECK = ("label_copy", "id_column", "tiny_class")
_NEXT_ROUND = 50  # rows to suggest for a round through the sheet
_DECIMALS = 4
_MOST_NEXT_VOTES = 10_000


def answers_of(progress: Progress) -> pd.DataFrame:
    """As `Review.answers`."""
    return progress.answers if isinstance(progress, TagProgress) else answers_frame(progress)


def still_wrong(audit: Audit, remaining: Interval) -> str:
    """A sentence on what a review's corrections leave."""
    found = audit.plan.estimate
    if audit.tags is None:
        return left_sentence(found, remaining)
    return share_sentence(remaining, "of the rows still have a wrong tag", found.confidence)


class Counts(NamedTuple):
    """Of rows, as every output gives them."""

    checked: int = 0  # with an answer of their own, "?" included
    corrected: int = 0  # whose label the answers change, also to none of the classes, and also as copies
    relabelled: int = 0  # whose label the model changes
    undecided: int = 0  # checked, with answers that come to "?"
    disputed: int = 0  # checked, with an answer that differs from the outcome, and not settled
    other: int = 0  # of none of the classes, by the answers
    copies: int = 0  # not checked, but the same as a row that is, whose answers they share

    @classmethod
    def of(cls, progress: Progress, is_checked: np.ndarray, is_changed: np.ndarray, *, sharing: int) -> Self:
        """The masks are over the rows of `Corrections`. So many rows are `sharing` an answer, or have their own."""
        answered = answers_of(progress).drop_duplicates("row")
        return cls(
            checked=len(answered),
            corrected=int(np.sum(is_checked & is_changed)),
            relabelled=int(np.sum(~is_checked)),
            undecided=int(np.sum(answered["outcome"] == "?")),
            disputed=int(answered["disputed"].sum()),
            copies=sharing - len(answered),
        )

    @property
    def sentence(self) -> str:
        parts = {"undecided": self.undecided, "disputed": self.disputed, "of none of the classes": self.other}
        among = ", ".join(f"{count:,} {name}" for name, count in parts.items() if count)
        copies = f" Copies that share their answers: {self.copies:,}." if self.copies else ""
        return f"Rows checked: {self.checked:,}{f' ({among})' if among else ''}.{copies}"

    def dispute_advice(self, folder: Path, audit: Audit) -> str:
        """Empty if no row is disputed."""
        again = f" With `--next {_NEXT_ROUND}` it asks for a second look at those most in doubt."
        advice = (
            f"Disputed rows, where an answer differs from the outcome: {self.disputed:,}. `demur verify "
            f"{shlex.quote(str(folder))}` lists them first in {ANSWERS}.{'' if audit.plan._checkers_right else again} "
            "With `--settle ROW=LABEL` it settles one for good."
        )
        return advice if self.disputed else ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Corrections:
    """Every row that an answer decides, also where its label stands, or that the model relabels, in order."""

    positions: np.ndarray
    given: np.ndarray  # of objects: a class, or None
    labels: np.ndarray  # of objects: a class, or NO_CLASS
    is_checked: np.ndarray
    sources: np.ndarray  # "checked", "model", or "given" for a label that stands against its answers
    counts: Counts
    remaining: Interval | None  # the share that is wrong afterwards, once a random row has an answer

    @classmethod
    def of(cls, progress: Progress) -> Self:
        if isinstance(progress, TagProgress):
            return cls._of_tags(progress)
        beliefs = progress.beliefs

        def stratum(block: Block) -> np.ndarray:
            return np.where((beliefs.answers_of(block) >= 0) | (beliefs.outcomes(block) != block.given), 0, -1)

        table = progress.audit._rows
        count = table.total(lambda block: np.array([np.count_nonzero(stratum(block) == 0)]))
        rows = table.smallest(lambda block: block.position, stratum, count)
        classes = progress.audit.classes.tolist()
        outcomes = beliefs.outcomes(rows)
        is_checked = beliefs.answers_of(rows) >= 0
        is_overruled = np.isin(rows.position, beliefs.positions[beliefs.is_overruled])
        counts = Counts.of(progress, is_checked, outcomes != rows.given, sharing=len(beliefs.positions))
        return cls(
            positions=rows.position,
            given=np.array([*classes, None], object)[rows.given],
            labels=np.array([*classes, NO_CLASS], object)[outcomes],
            is_checked=is_checked,
            sources=np.where(is_overruled, "given", np.where(is_checked, "checked", "model")).astype(object),
            counts=counts._replace(other=int(np.sum(outcomes == len(classes)))),
            remaining=None if progress.estimate.check is None else progress.remaining,
        )

    @classmethod
    def _of_tags(cls, progress: TagProgress) -> Self:
        given = progress.estimate.given
        texts = TagVocabulary(given.names.tolist()).texts
        is_changed = (progress.tags != given.values).any(axis=1)
        positions = np.union1d(progress.decided, np.flatnonzero(is_changed)).astype(int)
        is_checked = np.isin(positions, progress.decided)
        sharing = len({*progress.decided.tolist(), *progress.looks.standing})
        return cls(
            positions=positions,
            given=texts(given.values[positions]),
            labels=texts(progress.tags[positions]),
            is_checked=is_checked,
            sources=progress.source[positions].astype(object),
            counts=Counts.of(progress, is_checked, is_changed[positions], sharing=sharing),
            remaining=None if progress.estimate.check is None else progress.remaining,
        )

    @cached_property
    def is_changed(self) -> np.ndarray:
        return self.labels != self.given

    @property
    def changes(self) -> list[tuple[str | None, str, int]]:
        """Each given label, new label and number of rows, commonest first."""
        pairs = Counter(zip(self.given[self.is_changed], self.labels[self.is_changed], strict=True))
        return [(given, label, rows) for (given, label), rows in pairs.most_common()]


@dataclass(eq=False, kw_only=True)
class Standing:
    """An audit with all its answers so far. Once its files are drawn, showing it needs no pass over the rows."""

    folder: Path
    audit: Audit
    history: History
    estimate: NoiseEstimate
    progress: Progress | None = None  # None until there is an answer, like the next
    corrections: Corrections | None = None
    measures: TrueShares | None = None  # for measuring; or after a check, if segments, grades or a class were named
    worth_continuing: bool = True
    outlook: str = ""  # a sentence on whether further looks pay
    notices: Sequence[Notice] = ()  # about what has just been done to the folder

    @property
    def checkers(self) -> pd.DataFrame:
        """As `Review.checkers`, with the names in a column."""
        if self.progress is None:
            return pd.DataFrame(columns=["checker", "answers", "accuracy", "low", "high"])
        return self.progress.checkers.reset_index()

    @property
    def counts(self) -> Counts:
        return Counts() if self.corrections is None else self.corrections.counts

    @cached_property
    def summary(self) -> Summary:
        """Its one note is the footing. With one file for each class, contamination leads."""
        found = self.estimate
        source = self.audit.source
        own = found._summary()
        if source.label is None:
            own = replace(own, headline=samples_headline(found), tables=[class_table(found, contamination_first=True)])
        if self.audit.is_for_measuring and self.measures is not None:
            own = self.measures.summary
        settled = _TOLD_BEFORE_THE_CHECK if found.check is not None and self.history.entries else ()
        standing = [notice for notice in own.warnings if notice.code not in settled]
        warnings = dict.fromkeys([*source.notices, *exposure_notices(self.audit.classes), *standing])
        return replace(own, notes=own.notes[:1], warnings=list(warnings))

    @property
    def review_sentence(self) -> str:
        """What the answers have changed, if there are any."""
        done = self.corrections
        if done is None:
            return ""
        changed = f"The answers have corrected {done.counts.corrected:,} {'rows' if self.audit.tags else 'labels'}"
        if done.counts.relabelled:
            changed += f", and the model has learned from them to change {done.counts.relabelled:,} more"
        if done.remaining is None:
            return f"{changed}. How many are still wrong is unknown until rows that were drawn at random have answers."
        return f"{changed}. {still_wrong(self.audit, done.remaining)}"

    def next_steps(self, folder: str) -> Iterator[tuple[str, str]]:
        """What there is to do, in words that read on from "to", and the command for each."""
        check = self.estimate.check
        open_seats = self.history.open_seats
        open_rows = len(open_seats)
        is_measuring = self.audit.is_for_measuring
        if self.worth_continuing:
            wrong = "tags" if self.audit.tags else "labels"
            work = "check rows" if is_measuring else f"count and correct the wrong {wrong}"
            yield f"{work} in your browser", f"demur review {folder}"
        if open_rows and (self.worth_continuing or check is None):
            rows = f"{open_rows:,} {'open rows' if self.history.standing else 'rows'}"
            sheets = "the sheets" if any(seat.checker for seat in open_seats) else f"{CHECK} or {WORKBOOK}"
            purpose = f"take in the {ANSWER} that a person fills in for the {rows} of {sheets}"
            yield purpose, f"demur verify {folder}"
        elif self.worth_continuing:
            yield "put the next rows on the sheets", f"demur verify {folder} --next {_NEXT_ROUND}"
        if is_measuring:
            return
        if not open_rows and check is not None and check.rows_to_halve:
            yield "halve the interval with more random rows", f"demur verify {folder} --more {check.rows_to_halve}"
        if self.corrections is not None:
            yield "write the corrected table", self.apply_command(folder)

    def closing_command(self, folder: str) -> str:
        """What to run when a review is done."""
        return f"demur verify {folder}" if self.audit.is_for_measuring else self.apply_command(folder)

    def apply_command(self, folder: str) -> str:
        name = next(iter(self.audit.source.file_rows))
        ending = Path(name).name.removeprefix(stem(name))
        out = f"{stem(Path(name))}-corrected{ending if self.audit.input_files else '.csv'}"
        return f"demur apply {folder} --out {shlex.quote(out if self.audit.partitioning is None else 'corrected')}"

    @cached_property
    def content(self) -> dict[str, Any]:
        """As summary.json holds it."""
        found = self.estimate
        source = self.audit.source
        classes = self.audit.classes
        return {
            "format_version": FORMAT_VERSION,
            "demur_version": __version__,
            "headline": self.summary.headline,
            "goal": self.audit.brief.goal,
            "basis": found.basis,
            "rests_on": self.summary.notes[0],
            "warnings": [{"code": notice.code, "message": notice.message} for notice in self.summary.warnings],
            "rows": source.rows,
            "classes": classes,
            "grades": None if self.audit.brief.grades is None else self.audit.grades_or_classes,
            "shares": self.measures.content() if self.measures and self.measures.is_measured else None,
            "label_counts": dict(zip(classes, found.label_counts.tolist(), strict=True)),
            "wrong_share": Interval.of(found.wrong_share, found.wrong_share_interval)._asdict(),
            **_rates_content(found),
            "flagged_rows": int(found.flagged.sum()),
            **detected_content(found, source.splits),
            "review_first": found._review_first,
            "rows_issued": len(self.history.issued),
            "check": _check_content(found),
            "review": self._review_content(),
            "checkers": json.loads(self.checkers.to_json(orient="records")),
            "votes": _votes_content(found),
            "trusted_labels": found.classes[found.trusted].tolist(),
            "random_mistakes": found.random_mistakes,
            "method": found.method,
            "confidence": found.confidence,
            "seed": found._seed,
            "input": {"files": dict(source.file_rows), "label": source.label, "columns": dict(source.uses)},
            "embedded": {
                name: {"model": column.model.name, "revision": column.model.revision}
                for name, column in self.audit.vectors.items()
            },
        }

    def _review_content(self) -> dict[str, Any] | None:
        done = self.corrections
        if done is None:
            return None
        return {
            **done.counts._asdict(),
            "remaining": None if done.remaining is None else done.remaining._asdict(),
            "worth_continuing": self.worth_continuing,
            "changes": [{"given": given, "label": label, "rows": rows} for given, label, rows in done.changes],
        }


def _rates_content(found: NoiseEstimate | TagEstimate) -> dict[str, Any]:
    def by_class(values: np.ndarray, ends: np.ndarray, **more: np.ndarray) -> dict[str, Any]:
        figures = [None if np.isnan(value) else value for value in values.tolist()]  # a tag's rate may be unknown
        return {
            name: Interval.of(values[k], ends[k])._asdict()
            | {"value": figures[k], **{key: each[k].item() for key, each in more.items()}}
            for k, name in enumerate(found.classes.tolist())
        }

    if isinstance(found, TagEstimate):
        return {
            "missed": by_class(found.missed, found.missed_interval, measured=found.measured),
            "added": by_class(found.added, found.added_interval, measured=found.measured),
            "true_prior": by_class(found.true_prior, found.true_prior_interval),
        }
    return {
        "flip_rates": by_class(
            found.flip_rates, found.flip_rates_interval, upper=found.flip_rates_upper, measured=found.measured
        ),
        "contamination": by_class(found.contamination, found.contamination_interval),
        "true_prior": by_class(found.true_prior, found.true_prior_interval),
        "flip_matrix": found.flip_matrix.tolist(),
        "contamination_matrix": found.contamination_matrix.tolist(),
        "other_share": found.other_share,
        "disagreement": found.disagreement,
        "twin_classes": shown_twins(found),
    }


def _check_content(found: NoiseEstimate) -> dict[str, Any] | None:
    if found.check is None:
        return None
    counts = ("rows_checked", "rows_wrong", "rows_unsure", "rows_to_halve")
    return {name: int(getattr(found.check, name)) for name in counts} | {"agrees": bool(found.check.agrees)}


def _votes_content(found: NoiseEstimate) -> dict[str, Any] | None:
    if found._panel is None or not found._has_votes:
        return None
    table = found._panel.table
    return {"votes": round(table.weight.sum()), "annotators": len(table.annotators)}


def write_tables(
    folder: Path, standing: Standing, cells: Cells, listed: Block | None, notes: Mapping[Seat, Mapping[str, str]]
) -> None:
    """rows.csv has only the rows that are `listed`, if any are. The `notes` are from the sheets."""
    found = standing.estimate
    (folder / SUMMARY).write_text(json.dumps(standing.content, indent=2, allow_nan=False) + "\n", encoding="ascii")
    _write_rows(folder / ROWS, standing, cells, found.rows_frame() if listed is None else found._frame_of(listed))
    if standing.progress is not None:
        write_csv(standing.checkers.round(_DECIMALS), folder / CHECKERS)
        write_csv(_answers(standing, notes), folder / ANSWERS)
    if standing.measures is not None and standing.measures.is_measured:
        write_csv(
            standing.measures.segment_shares.drop(columns="given").round(_DECIMALS).reset_index(), folder / SHARES
        )
    if found.annotators is not None and found._panel is not None:
        write_csv(most_harmful_first(found.annotators).round(_DECIMALS).reset_index(), folder / ANNOTATORS)
        if found._has_votes:
            write_csv(_flips(found._panel), folder / ANNOTATOR_FLIPS)
            write_csv(_next_votes(standing, found._panel, cells), folder / NEXT_VOTES)


def _write_rows(path: Path, standing: Standing, cells: Cells, results: pd.DataFrame) -> None:
    """Flagged rows first, and within each part the most suspect first."""
    source = standing.audit.source
    order = np.lexsort((-results["suspicion"].to_numpy(), ~results["flagged"].to_numpy()))
    if standing.audit.tags is None and NO_CLASS not in standing.audit.classes:
        results["suggested_label"] = results["suggested_label"].cat.add_categories(NO_CLASS).fillna(NO_CLASS)
    our_columns = ["row", *RESULT_COLUMNS, *source.files.keys[1:], *DETECTED_COLUMNS]
    comma, line_end, nothing = (pa.scalar(text, pa.large_string()) for text in (",", "\r\n", ""))
    step = cells.rows_at_once
    with path.open("wb") as file:
        file.write(f"{csv_header([*our_columns, *source.columns])}\r\n".encode("utf-8-sig", "replace"))
        for start in range(0, len(order), step):
            part = results.iloc[order[start : start + step]].round(_DECIMALS)
            positions = part.index.to_numpy()
            ours = part.reset_index(drop=True).join(source.files.places(positions)).reindex(columns=our_columns)
            starts = pa.array([line for lines in csv_lines(ours) for line in lines], pa.large_string())
            lines = pc.binary_join_element_wise(starts, comma, cells.csv_lines(positions), line_end, nothing)
            file.write(pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), nothing)[0].as_buffer())


def _answers(standing: Standing, notes: Mapping[Seat, Mapping[str, str]]) -> pd.DataFrame:
    """A line for each standing answer. Disputed rows come first, and among those the least sure."""
    assert standing.progress is not None
    lines = answers_of(standing.progress)
    lines = lines.sort_values(["disputed", "probability", "row"], ascending=[False, True, True], ignore_index=True)
    typed = {one.seat: one.note for one in standing.history.entries if one.authority != "final"}
    seats = map(Seat, lines["row"], lines["checker"], lines["look"])
    lines["note"] = [
        "" if is_final else "; ".join(filter(None, [typed.get(seat), *notes.get(seat, {}).values()]))
        for seat, is_final in zip(seats, lines["final"], strict=True)
    ]
    positions = lines.pop("row").to_numpy()
    given = standing.audit.given_labels(positions, standing.progress.pool)
    return standing.audit.source.files.places(positions).assign(given_label=given).join(lines.round(_DECIMALS))


def _flips(panel: Panel) -> pd.DataFrame:
    """The flip matrices, one below another."""
    table = panel.table
    index = pd.MultiIndex.from_product([table.annotators, table.classes], names=["annotator", "true_label"])
    shares = panel.flip_matrices.reshape(len(index), -1).round(_DECIMALS)
    return pd.DataFrame(shares, index=index, columns=[f"votes_{name}" for name in table.classes]).reset_index()


def _next_votes(standing: Standing, panel: Panel, cells: Cells) -> pd.DataFrame:
    """The items that most need another vote, with their IDs if they have any. A checked one needs none."""
    source = standing.audit.source
    values = vote_values(panel, standing.estimate.scores)
    is_open = np.ones(len(values), dtype=bool)
    if (done := standing.corrections) is not None:
        is_open[done.positions[done.is_checked]] = False
    order = np.argsort(-values, kind="stable")
    positions = order[is_open[order]][:_MOST_NEXT_VOTES]
    lines = source.files.places(positions)
    for name, column in zip(source.uses, source.columns, strict=True):
        if name == source.id_column:
            lines[column] = cells.column(name).take(positions).to_pylist()
    lines.insert(lines.shape[1], "expected_gain", values[positions].round(_DECIMALS), allow_duplicates=True)
    return lines
