"""The gate of `demur verify`, which passes only what the answers show, and only for the table that was audited."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from demur._core.cells.spellings import match_labels
from demur._core.errors import InputError, listed
from demur._core.interval import Interval
from demur._core.text import percent
from demur.cli.inputs.classes import numbers_by_class
from demur.review.measures import ALL
from demur.tables.picture_files import PICTURE, read_picture_folder
from demur.workspace.folder import AuditFolder
from demur.workspace.state import has_checksum
from demur.workspace.views import Standing

_ABOVE, _BELOW = "--fail-above", "--fail-below"
_MEAN = "mean"


class Limit(NamedTuple):
    option: str
    value: float
    of: str | None = None  # a class or the mean grade, or None for the share of wrong labels
    segment: str | None = None


class Gate(NamedTuple):
    """Each limit is judged by its own interval. All must pass, so having several makes a false pass no likelier."""

    folder: AuditFolder
    limits: Sequence[Limit]

    @classmethod
    def of(cls, folder: AuditFolder, *, above: Sequence[str], below: Sequence[str], segments: Sequence[str]) -> Self:
        """From the options as they were typed."""
        classes = folder.audit.classes
        names = classes if folder.audit.brief.grades is None else [*classes, _MEAN]
        limits = [Limit(_ABOVE, pd.to_numeric(text, errors="coerce")) for text in above if "=" not in text]
        if segments and (limits or not (above or below)):
            raise InputError(f"--segment goes with limits on a class, such as {_BELOW} LABEL=SHARE, and no others.")
        places = _segments(folder, segments) if segments else [None]
        for option, typed in [(_ABOVE, [text for text in above if "=" in text]), (_BELOW, below)]:
            values = numbers_by_class(option, "SHARE", typed, names)
            limits += [Limit(option, value, name, place) for name, value in values.items() for place in places]
        for limit in limits:
            if limit.of in (None, *classes) and not 0 <= limit.value <= 1:
                raise InputError(f"{limit.option} takes a share from 0 to 1, such as 0.05 or LABEL=0.05.")
        return cls(folder, limits)

    def verdicts(self, standing: Standing) -> Iterator[tuple[bool, str]]:
        """For each limit, whether it is shown to be kept, and a sentence that says why."""
        fault = table_fault(self.folder) if self.limits else ""
        if not fault and standing.estimate.check is None:
            fault = "no row of this table that was drawn at random has an answer, and nothing else can show it."
        for limit in self.limits[:1] if fault else self.limits:
            passes, reason = (False, fault) if fault else self._judged(limit, standing)
            yield passes, f"{'Passed' if passes else 'Failed'} {limit.option}: {reason}"

    def _judged(self, limit: Limit, standing: Standing) -> tuple[bool, str]:
        _, low, high = self._figure(limit, standing)
        worst, best = (high, low) if limit.option == _ABOVE else (low, high)
        passes, may_pass = (
            end <= limit.value if limit.option == _ABOVE else end >= limit.value for end in (worst, best)
        )
        text = percent if limit.of in (None, *standing.audit.classes) else "{:.2f}".format
        if limit.of is None:
            wrong = "rows may have a wrong tag" if standing.audit.tags else "labels may be wrong"
            finding = f"up to {text(worst)} of the table's {wrong}"
        else:
            subject = f"share of {listed([limit.of])}" if text is percent else "mean grade"
            where = "these rows" if limit.segment is None else listed([limit.segment])
            side = "high" if limit.option == _ABOVE else "low"
            finding = f"the true {subject} in {where} may be as {side} as {text(worst)}"
        advice = (
            " Correct the table, and audit it again." if limit.of is None else " The whole interval lies beyond it."
        )
        advice = " More answers may narrow the interval." if may_pass else advice
        return passes, f"{finding}, and the limit is {text(limit.value)}.{'' if passes else advice}"

    def _figure(self, limit: Limit, standing: Standing) -> Interval:
        if limit.of is None:
            return Interval.of(standing.estimate.wrong_share, standing.estimate.wrong_share_interval)
        if standing.audit.tags is not None:
            k = standing.audit.classes.index(limit.of)
            return Interval.of(standing.estimate.true_prior[k], standing.estimate.true_prior_interval[k])
        review = self.folder.review()
        by = None if limit.segment is None else self.folder.segments(self.folder.focus.by)
        values = review._values(limit.of if limit.of in standing.audit.classes else None)
        own = review._measures(by, needs_check=True)  # an earlier batch's check rests on an assumption
        return Interval(*own.means(values).loc[limit.segment or ALL])


def _segments(folder: AuditFolder, typed: Sequence[str]) -> list[str | None]:
    if folder.audit.tags is not None:
        raise InputError("--segment is for one label a row, and this audit is of tags. Leave it out.")
    by = folder.segments(folder.focus.by)
    if by is None:
        raise InputError("--segment needs the column of segments. Add --by COL.")
    names = by.names.tolist()
    matched, _ = match_labels(typed, names)
    if pd.isna(matched).any():
        unknown = np.array(typed)[pd.isna(matched)]
        raise InputError(f"--segment names {listed(unknown)}, but {by.column!r} has {listed(names)}.")
    return matched.tolist()


def table_fault(folder: AuditFolder) -> str:
    """Why the table cannot be taken for the one that was audited. Empty if it can."""
    audit = folder.audit
    again = f"audit it again, with --answers {folder.path} and another --out."
    if audit.partitioning is not None:
        is_same = folder.rows.cells(np.zeros(1, int)) is not None
        return "" if is_same else f"{audit.partitioning.origin} has gone or changed since the audit. Audit it again."
    if audit.input_files is None:
        if PICTURE not in audit.source.picture_folders:
            return f"the folder has no checksum of its table, which may have changed. To get one, {again}"
        root = Path(audit.source.picture_folders[PICTURE][0])
        is_same = _pictures_in(root) == folder.cells.column(PICTURE).to_pylist()
        return "" if is_same else f"{root} has gone or changed since the audit. Put it back, or {again}"
    inputs = audit.input_files
    for path, checksum, moved in zip(inputs.paths, inputs.checksums, inputs.find(folder.path), strict=True):
        # A folder that was moved or copied with its table lies to that table as it did to the original.
        followed = os.path.normpath(folder.path.absolute() / os.path.relpath(path, audit.made_in or folder.path))
        places = [place for place in dict.fromkeys(map(Path, [path, followed])) if place.exists()]
        for place in places:
            if not has_checksum(place, [checksum]):
                return f"{place} has changed since the audit. Put it back as it was, or {again}"
        if not places and moved is None:
            return f"{path} has gone, so it cannot be seen to be as it was audited. Put it back, or {again}"
    return ""


def _pictures_in(folder: Path) -> list[str] | None:
    """Their paths, which say their labels too."""
    try:
        return read_picture_folder(folder).frame[PICTURE].tolist()
    except (InputError, OSError):
        return None
