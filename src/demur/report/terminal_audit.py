"""What `audit`, `verify` and `demo` show."""

import shlex
from collections.abc import Iterator

import numpy as np

from demur._core.cells.spellings import match_labels
from demur._core.errors import listed
from demur._core.printout import BLANK, Command, Json, Paragraph, Piece, TextTable
from demur._core.text import percent, span
from demur.audit.row_store import RESULT_PARTS
from demur.noise.wording import class_table, flags_note, footing, review_advice
from demur.report.outcomes import DemoOutcome, DemoReview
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
        yield from _result(audit)
        if audit.review is not None:
            yield from (BLANK, Paragraph(review_sentence(audit.review, audit.estimate.confidence), bold=True))
            yield Paragraph(audit.review.outlook)
        yield from (BLANK, _files(written), BLANK)
    yield from _next_step(written, aside=as_json)


def demo_printout(demo: DemoOutcome) -> Iterator[Piece]:
    written = demo.written
    chances = demo.chances_of_a_flip
    yield from (*written.notices, *written.audit.warnings)
    yield Paragraph(
        f"{written.summary['rows']:,} handwritten digits were labelled even or odd. Then each even digit's label was "
        f"flipped with a chance of {chances['even']:.0%}, and each odd one's with {chances['odd']:.0%}. demur saw "
        "only the pixels and the flipped labels."
    )
    yield from _result(written.audit)
    yield BLANK
    yield from _truth(demo)
    yield from (BLANK, _files(written), BLANK)
    yield Paragraph("You can try it yourself on this folder, since the digit column tells the truth.")
    yield from _next_step(written, aside=False)
    yield from (BLANK, Paragraph("For a table of your own:"), Command("demur audit FILE --label COL"), BLANK)
    yield from _review_of_demo(demo.review, written.summary["rows"])


def _result(audit: Audit) -> Iterator[Piece]:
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


def _files(written: WrittenAudit) -> Paragraph:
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


def _next_step(written: WrittenAudit, *, aside: bool) -> Iterator[Piece]:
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


def _truth(demo: DemoOutcome) -> Iterator[Piece]:
    found = demo.written.audit.estimate
    all_rows = demo.written.summary["rows"]
    rows = [
        [f"flip rate of {name}", percent(truth), percent(rate), span(interval)]
        for name, truth, rate, interval in zip(
            found.classes, demo.true_flip_rates, found.flip_rates, found.flip_rates_interval, strict=True
        )
    ]
    true_share = demo.wrong_rows / all_rows
    rows.append(["wrong share", percent(true_share), percent(found.wrong_share), span(found.wrong_share_interval)])
    yield from (Paragraph("The truth, which demur was not told:", bold=True), BLANK)
    yield from (TextTable(["", "truth", "estimate", "95% interval"], rows), BLANK)
    right_rows_flagged = demo.written.summary["flagged_rows"] - demo.wrong_rows_flagged
    yield Paragraph(
        f"demur flagged {demo.wrong_rows_flagged:,} of the {demo.wrong_rows:,} wrong labels, and "
        f"{right_rows_flagged:,} of the {all_rows - demo.wrong_rows:,} right ones."
    )


def _review_of_demo(review: DemoReview, rows: int) -> Iterator[Piece]:
    yield Paragraph(f"What a review achieves, with {review.looks:,} looks answered from the digit column:", bold=True)
    table = [
        ["as given", f"{review.wrong_before:,}", percent(review.wrong_before / rows)],
        [
            "with the checked rows corrected",
            f"{review.wrong_if_checked_only:,}",
            percent(review.wrong_if_checked_only / rows),
        ],
        ["with what the model learned from them", f"{review.wrong_after:,}", percent(review.wrong_after / rows)],
    ]
    yield from (BLANK, TextTable(["labels", "wrong", "share"], table), BLANK)
    yield Paragraph(f"demur put what is left at {percent(review.remaining)} ({span(review.remaining_interval)}).")
