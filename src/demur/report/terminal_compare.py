"""What `compare` shows. The keys of its JSON are promised; later releases may add others."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from demur._core.printout import BLANK, Json, Paragraph, Piece, TextTable
from demur.report.json_outputs import FORMAT_VERSION
from demur.review.labellers import LabellerComparison, accuracy_table, footing, verdict


@dataclass(frozen=True, kw_only=True)
class CompareOutcome:
    compared: LabellerComparison | None  # None until there are answers
    sheet: Path | None  # the one that was written
    sheet_rows: int
    wants_more: bool


def compare_printout(outcome: CompareOutcome, *, as_json: bool) -> Iterator[Piece]:
    compared = outcome.compared
    if compared is not None:
        yield from compared.warnings
    if as_json:
        yield Json(_json(outcome))
        return
    if compared is not None:
        yield from (BLANK, Paragraph(verdict(compared), bold=True), BLANK)
        yield from (TextTable.of(accuracy_table(compared)), BLANK, Paragraph(footing(compared)))
    if advice := _advice(outcome):
        yield from (BLANK, Paragraph(advice))


def _advice(outcome: CompareOutcome) -> str:
    compared = outcome.compared
    if outcome.sheet is not None:
        return (
            f"{outcome.sheet} has {outcome.sheet_rows:,} rows to check, without either one's label. Fill in its "
            f"true_label column from the top. Then run the command again with --answers {outcome.sheet}"
            + ("." if compared is None else " as well, and without --more.")
        )
    if outcome.wants_more:
        return "No row is left to put on a sheet."
    if compared is not None and compared.better is None and compared.checked_disagreements < compared.disagreements:
        return "Further looks would narrow the interval. --more N writes a sheet of the next rows."
    return ""


def _json(outcome: CompareOutcome) -> dict[str, Any]:
    compared = outcome.compared
    content: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "sheet": None if outcome.sheet is None else str(outcome.sheet),
        "sheet_rows": outcome.sheet_rows,
    }
    if compared is None:
        return content
    return content | {
        "a": {"name": compared.names[0], **compared.a._asdict()},
        "b": {"name": compared.names[1], **compared.b._asdict()},
        "difference": compared.difference._asdict(),
        "better": compared.better,
        "rows": compared.rows,
        "disagreements": compared.disagreements,
        "checked": compared.checked,
        "checked_disagreements": compared.checked_disagreements,
        "confidence": compared.confidence,
        "warnings": [{"code": notice.code, "message": notice.message} for notice in compared.warnings],
    }
