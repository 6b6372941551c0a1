"""What `audit`, `verify` and `demo` show."""

import shlex
from collections.abc import Iterator

import numpy as np

from demur._core.cells.spellings import match_labels
from demur._core.errors import listed
from demur._core.printout import BLANK, Command, Json, Paragraph, Piece, TextTable
from demur.audit.row_store import RESULT_PARTS
from demur.noise.wording import class_table, flags_note, footing, review_advice
from demur.report.pages.annotators import annotator_printout
from demur.report.pages.audit import NEXT_ROUND, review_sentence
from demur.workspace.files import NEXT_VOTES, REPORT, ROWS, SUMMARY
from demur.workspace.folder import WrittenAudit
from demur.workspace.sheet import ANSWER, CHECK, WORKBOOK
from demur.workspace.state import Audit, ReviewStanding
from demur.workspace.summary import audit_headline

_MOST_CLASSES_SHOWN = 20  # so that the headline stays on the screen
_APPLY = "demur apply DIR --out FILE"
_MEANINGS = {
    "flip rate": "Flip rate: the share of a true class that carries a wrong label.",
    "contamination": "Contamination: the share of a given label that is wrong.",
}


def audit_printout(written: WrittenAudit, *, as_json: bool) -> Iterator[Piece]:
    """The result, ending with what to do next. The warnings from reading the table have been shown already."""
    audit = written.audit
    yield from written.notices
    yield from (notice for notice in audit.warnings if notice not in audit.source.notices)
    if as_json:
        yield Json(written.summary)
        yield Paragraph(f"The report is {written.folder / REPORT}.", aside=True)
    else:
        yield from result_printout(audit)
        if audit.review is not None:
            yield from (BLANK, Paragraph(review_sentence(audit.review, audit.estimate.confidence), bold=True))
            yield Paragraph(audit.review.outlook)
        yield from (BLANK, files_paragraph(written), BLANK)
    yield from next_step(written, aside=as_json)


def result_printout(audit: Audit) -> Iterator[Piece]:
    findings = audit.estimate
    # With one file for each class, contamination leads.
    rates = ["contamination", "flip rate"] if audit.source.label is None else ["flip rate", "contamination"]
    table = class_table(findings, contamination_first=audit.source.label is None)
    worst = np.sort(np.argsort(-findings.contamination, kind="stable")[:_MOST_CLASSES_SHOWN])
    yield from (BLANK, Paragraph(audit_headline(audit), bold=True), BLANK)
    yield TextTable.of(table.iloc[worst])
    if len(worst) < len(table):
        yield Paragraph(
            f"These are the {len(worst)} most contaminated of {len(table):,} classes; {SUMMARY} has them all."
        )
    yield from (BLANK, Paragraph(" ".join(_MEANINGS[name] for name in rates)))
    yield from (BLANK, Paragraph(footing(findings)))
    if findings._random_part_only and not findings._has_votes:
        yield Paragraph("If you know that the mistakes are random, pass --random-mistakes.")
    yield from annotator_printout(audit.estimate)


def files_paragraph(written: WrittenAudit) -> Paragraph:
    folder = written.folder
    advice = review_advice(written.audit.estimate, f"at the top of {folder / ROWS}")
    review = f"{advice} {flags_note(written.summary['flagged_rows'])}"
    if written.audit.estimate._has_votes:
        review = f"{advice} {folder / NEXT_VOTES} has the items that most need another vote."
    if written.audit.is_partitioned:
        return Paragraph(
            f"{review} {ROWS} lists the {written.rows_listed:,} most suspect, and {folder / RESULT_PARTS} "
            f"has every row as Parquet. {folder / REPORT} and {folder / SUMMARY} have the figures."
        )
    return Paragraph(f"{review} Open {folder / REPORT} to see the evidence. {folder / SUMMARY} has the figures.")


def next_step(written: WrittenAudit, *, aside: bool) -> Iterator[Piece]:
    audit = written.audit
    steps = _spot_check_steps(written) if audit.review is None else _review_steps(written, audit.review)
    for sentence, command in steps:
        yield Paragraph(sentence, aside=aside)
        yield Command(command.replace("DIR", shlex.quote(str(written.folder)), 1), aside=aside)


def _spot_check_steps(written: WrittenAudit) -> Iterator[tuple[str, str]]:
    audit = written.audit
    sheet = written.folder / CHECK
    check = audit.estimate.check
    if audit.open_rows:
        yield "Next, count and correct the wrong labels by checking rows in your browser:", "demur review DIR"
        rows = "open rows" if audit.answers else "rows"
        answers = _possible_answers(audit.estimate.classes)
        yield (
            f"Or fill in {ANSWER} for the {audit.open_rows:,} {rows} in {sheet} or {WORKBOOK}, from the top: "
            f"{answers}. Then run:",
            "demur verify DIR",
        )
    elif check is not None and check.rows_to_halve:
        yield (
            f"Next, correct more labels in your browser, or in the sheet with --next {NEXT_ROUND}:",
            "demur review DIR",
        )
        yield (
            f"Every row in {sheet} is answered. To halve the interval, draw more:",
            f"demur verify DIR --more {check.rows_to_halve}",
        )
    else:
        yield f"Every row that could be wrong is answered in {sheet}. Write the corrected table:", _APPLY


def _review_steps(written: WrittenAudit, standing: ReviewStanding) -> Iterator[tuple[str, str]]:
    audit = written.audit
    open_rows = sum(position not in audit.answers for position in standing.on_sheet.tolist())
    if open_rows:
        yield (
            f"Next, fill in {ANSWER} for the review's {open_rows:,} open rows, at the end of "
            f"{written.folder / CHECK} or {WORKBOOK}: {_possible_answers(audit.estimate.classes)}. Then run:",
            f"demur verify DIR --next {NEXT_ROUND}",
        )
    elif standing.worth_continuing:
        yield f"Next, go on in your browser, or in the sheet with verify --next {NEXT_ROUND}:", "demur review DIR"
    yield "To write the corrected table:", _APPLY


def _possible_answers(classes: np.ndarray) -> str:
    other_is_a_class = match_labels(["other"], classes)[0][0] is not None
    if other_is_a_class:
        return f"{listed(classes)}, or ? if you cannot tell"
    return f"{listed(classes)}, ? if you cannot tell, or other for none of the classes"
