"""What `apply` shows. The keys of its JSON are promised; later releases may add others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from demur._core.errors import Notice
from demur._core.printout import BLANK, Json, Paragraph, Piece
from demur._core.text import percent


@dataclass(frozen=True, kw_only=True)
class ApplyOutcome:
    out: Path
    rows: int
    label_column: str
    given_column: str
    source_column: str
    checked: int  # the rows that a checker settled, also where the label stands
    changed_by_checker: int
    changed_by_model: int
    filled: int  # the changed rows that had no label
    of_no_class: int  # the changed rows that are of none of the classes
    left_out: int  # the model's changes that were not written
    remaining: tuple[float, float, float] | None  # the share of the written labels that is wrong, and its interval
    confidence: float
    warnings: Sequence[Notice]

    @property
    def changed(self) -> int:
        return self.changed_by_checker + self.changed_by_model


def apply_printout(outcome: ApplyOutcome, *, as_json: bool) -> Iterator[Piece]:
    yield from outcome.warnings
    if as_json:
        yield Json(_json(outcome))
        return
    yield from (BLANK, Paragraph(_headline(outcome), bold=True))
    details = " ".join(_details(outcome))
    if details:
        yield Paragraph(details)
    yield from (BLANK, Paragraph(_still_wrong(outcome)), BLANK)
    yield Paragraph(
        f"{outcome.out} has the labels in {outcome.label_column!r}. {outcome.given_column} has them as they were, and "
        f"{outcome.source_column} says where each comes from. To audit it or train on it, add "
        f"--ignore {outcome.given_column} --ignore {outcome.source_column}."
    )


def _headline(outcome: ApplyOutcome) -> str:
    if not outcome.changed:
        return f"No label changed in {outcome.rows:,} rows."
    return (
        f"Labels changed in {outcome.changed:,} of {outcome.rows:,} rows: {outcome.changed_by_checker:,} by a checker "
        f"and {outcome.changed_by_model:,} by the model."
    )


def _details(outcome: ApplyOutcome) -> Iterator[str]:
    if outcome.checked:
        yield f"Rows checked: {outcome.checked:,}."
    if outcome.filled:
        yield f"Rows that had no label before: {outcome.filled:,}."
    if outcome.of_no_class:
        yield (
            f"Rows of none of the classes: {outcome.of_no_class:,}. Their label is 'other', or empty in a typed column "
            "that cannot hold text; leave them out before you train."
        )
    if outcome.left_out:
        yield f"Changes by the model that were left out: {outcome.left_out:,}."


def _still_wrong(outcome: ApplyOutcome) -> str:
    if outcome.remaining is not None:
        value, low, high = map(percent, outcome.remaining)
        return f"About {value} of the labels are still wrong ({100 * outcome.confidence:g}% interval: {low} to {high})."
    if outcome.left_out:
        return "The share that is still wrong is estimated only with the model's changes, so without --checked-only."
    return (
        "How many labels are still wrong is not known until randomly drawn rows have been checked. Answer the audit's "
        "check sheet from the top, and run this again."
    )


def _json(outcome: ApplyOutcome) -> dict[str, Any]:
    remaining = (
        None if outcome.remaining is None else dict(zip(("value", "low", "high"), outcome.remaining, strict=True))
    )
    return {
        "out": str(outcome.out),
        "rows": outcome.rows,
        "columns": {
            "label": outcome.label_column,
            "given_label": outcome.given_column,
            "label_source": outcome.source_column,
        },
        "rows_checked": outcome.checked,
        "changed": outcome.changed,
        "changed_by": {"checked": outcome.changed_by_checker, "model": outcome.changed_by_model},
        "filled": outcome.filled,
        "other": outcome.of_no_class,
        "left_out": outcome.left_out,
        "remaining": remaining,
        "confidence": outcome.confidence,
        "warnings": [{"code": notice.code, "message": notice.message} for notice in outcome.warnings],
    }
