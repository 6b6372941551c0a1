"""What `audit`, `verify` and `demo` show."""

import shlex
from collections.abc import Iterator

import numpy as np

from demur._core.cells.spellings import match_labels
from demur._core.errors import listed
from demur._core.printout import BLANK, Command, Json, Paragraph, Piece, TextTable
from demur._core.text import percent, span
from demur.audit.row_store import RESULT_PARTS
from demur.noise.estimate import findings_of
from demur.noise.estimate_wording import class_table, flags_note, footing, review_advice
from demur.report.outcomes import DemoOutcome
from demur.store.audit_folder import WrittenAudit
from demur.store.audit_state import Audit
from demur.store.audit_summary import audit_headline
from demur.store.check_sheet import ANSWER, CHECK
from demur.store.folder_files import REPORT, ROWS, SUMMARY

_MOST_CLASSES_SHOWN = 20  # so that the headline stays on the screen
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
    yield Paragraph("You can try a spot check here, since the digit column tells the truth.")
    yield from _next_step(written, aside=False)
    yield from (BLANK, Paragraph("For a table of your own:"), Command("demur audit FILE --label COL"))


def _result(audit: Audit) -> Iterator[Piece]:
    findings = findings_of(audit.estimate)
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
    if findings.random_part_only:
        yield Paragraph("If you know that the mistakes are random, pass --random-mistakes.")


def _files(written: WrittenAudit) -> Paragraph:
    folder = written.folder
    advice = review_advice(findings_of(written.audit.estimate), f"at the top of {folder / ROWS}")
    review = f"{advice} {flags_note(written.summary['flagged_rows'])}"
    if written.audit.is_partitioned:
        return Paragraph(
            f"{review} {ROWS} lists the {written.rows_listed:,} most suspect, and {folder / RESULT_PARTS} "
            f"has every row as Parquet. {folder / REPORT} and {folder / SUMMARY} have the figures."
        )
    return Paragraph(f"{review} Open {folder / REPORT} to see the evidence. {folder / SUMMARY} has the figures.")


def _next_step(written: WrittenAudit, *, aside: bool) -> Iterator[Piece]:
    audit = written.audit
    sheet = written.folder / CHECK
    command = f"demur verify {shlex.quote(str(written.folder))}"
    check = audit.estimate.check
    left = len(audit.plan.rows) - len(audit.answers)
    if left:
        rows = "open rows" if audit.answers else "rows"
        answers = _possible_answers(audit.estimate.classes)
        yield Paragraph(
            f"Next, fill in {ANSWER} for the {left:,} {rows} in {sheet}, from the top: {answers}. Then run:",
            aside=aside,
        )
        yield Command(command, aside=aside)
    elif check is not None and check.rows_to_halve:
        yield Paragraph(f"Every row in {sheet} is answered. To halve the interval, draw more:", aside=aside)
        yield Command(f"{command} --more {check.rows_to_halve}", aside=aside)
    else:
        yield Paragraph(f"Every row that could be wrong is answered in {sheet}.", aside=aside)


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
