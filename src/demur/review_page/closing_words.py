"""What the terminal says when the page has closed."""

import shlex
from pathlib import Path

from demur._core.printout import BLANK, Command, Paragraph, Piece
from demur._core.text import percent
from demur.jobs.review_desk import Progress, Share


def closing_words(progress: Progress, *, folder: Path, next_command: str) -> list[Piece]:
    pieces: list[Piece] = [
        Paragraph(f"Rows checked: {progress.answered:,}, of {progress.budget:,} planned.", bold=True),
        Paragraph(f"Labels changed: {progress.corrected:,} by the answers, and {progress.relabelled:,} by the model."),
        Paragraph(f"Wrong as given: {_share(progress.given_wrong)}."),
        Paragraph(f"Still wrong: {_share(progress.still_wrong)}."),
        Paragraph(progress.advice),
        Paragraph(f"The report is {folder / 'report.html'}."),
        BLANK,
    ]
    if progress.worth_continuing:
        again = f"demur review {shlex.quote(str(folder))}"
        if progress.answered < progress.budget:
            again += f" --budget {progress.budget}"
        pieces += [Paragraph("To go on:"), Command(again)]
    return [*pieces, Paragraph("To write the corrected table:"), Command(next_command)]


def _share(share: Share | None) -> str:
    if share is None:
        return "not known until more rows are checked"
    return f"about {percent(share.value)} of the labels ({percent(share.low)} to {percent(share.high)})"
