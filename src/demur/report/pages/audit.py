"""The page of an audit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Protocol

import numpy as np
import pandas as pd

from demur._core.cells.spellings import unescape
from demur._core.errors import Notice
from demur._core.text import percent, span
from demur.metrics.own_scores import own_score_curves
from demur.noise.estimate import NoiseEstimate
from demur.noise.wording import BOTH_ASSUMPTIONS, footing, headline, review_advice, samples_headline
from demur.report.pages.annotators import annotator_section
from demur.report.pages.labels import Cells, Suspects, check_cells, labels_section, suspects_section
from demur.report.pages.measures import audit_curves_section
from demur.report.pages.page import (
    Line,
    Opening,
    Range,
    Step,
    Table,
    exact_share,
    how_often,
    level_text,
    render,
    share_range,
)
from demur.report.plots.display import check_kind
from demur.workspace.files import ROWS
from demur.workspace.sheet import ANSWER, CHECK
from demur.workspace.state import Audit, ReviewStanding, Source

_MOST_CHANGES_LISTED = 12
NEXT_ROUND = 50  # rows to suggest for a round through the sheet


@dataclass(frozen=True, kw_only=True)
class ReviewSection:
    sentence: str
    outlook: str
    before_and_after: Table | None  # None until a random row has an answer
    changes: Sequence[tuple[str | None, str, int]]  # the given label, the new one, and the rows
    rows_not_listed: int


def review_section(standing: ReviewStanding, found: NoiseEstimate) -> ReviewSection:
    changes = [(given, new, rows) for (given, new), rows in islice(standing.changes.items(), _MOST_CHANGES_LISTED)]
    return ReviewSection(
        sentence=review_sentence(standing, found.confidence),
        outlook=standing.outlook,
        before_and_after=_before_and_after(standing, found),
        changes=changes,
        rows_not_listed=sum(standing.changes.values()) - sum(rows for _, _, rows in changes),
    )


def review_sentence(standing: ReviewStanding, confidence: float) -> str:
    changed = f"The answers have corrected {standing.corrected:,} labels"
    if standing.relabelled:
        changed += f", and the model has learned from them to change {standing.relabelled:,} more"
    if standing.remaining is None:
        return f"{changed}. How many are still wrong is unknown until rows that were drawn at random have answers."
    share, *interval = standing.remaining
    return (
        f"{changed}. With those changes, about {percent(share)} are still wrong "
        f"({level_text(confidence)} interval: {span(np.array(interval))})."
    )


def _before_and_after(standing: ReviewStanding, found: NoiseEstimate) -> Table | None:
    if standing.remaining is None:
        return None
    share, *interval = standing.remaining
    lines = [
        Line("Before", [share_range(found.wrong_share, found.wrong_share_interval)], "as they were given"),
        Line("After", [share_range(share, np.array(interval))], "as demur apply writes them"),
    ]
    return Table(heading="Labels", columns=[("Wrong", "")], lines=lines)


_MOST_SAMPLES = 4  # bars that leave room on the first screen for what to do next


class StoredCells(Protocol):
    """The audited table as its folder keeps it."""

    def frame(self, positions: np.ndarray, names: list[str], /) -> pd.DataFrame: ...


def audit_page(found: NoiseEstimate, *, cells: Cells = None, title: str = "", samples: bool = False) -> str:
    """Make a self-contained HTML page on how wrong the labels are.

    Parameters
    ----------
    found : NoiseEstimate
        The result of `estimate_noise`, or of a spot check.
    cells : pandas.DataFrame or callable, optional
        The audited table, or a function from an array of positions to those rows.
        The page then shows the content of the 30 most suspect rows, with any pictures that their paths lead to.
    title : str, optional
        Names the data.
    samples : bool, default=False
        Whether each class was collected as a sample of its own. Contamination then leads.

    Returns
    -------
    str
        An HTML document that runs no script and loads nothing. Write it as UTF-8.

    Examples
    --------
    >>> import numpy as np
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(2000) < 0.4
    >>> given = true ^ (rng.random(2000) < np.where(true, 0.2, 0.1))
    >>> scores = np.where(true, 0.75, 0.05) + 0.1 * rng.random(2000)
    >>> found = demur.estimate_noise_from_scores(scores, given, random_state=0)
    >>> page = demur.report.audit_page(found, title="tickets")
    >>> "<title>Label audit: tickets</title>" in page
    True
    """
    check_kind("found", found, NoiseEstimate, "the result of estimate_noise")
    check_cells(found, cells)
    suspects = suspects_section(found, cells)
    opening = _opening(found, title=str(title), step=_step_in_python(found), warnings=found.warnings, samples=samples)
    return _page(found, opening, suspects, samples=samples)


def folder_page(audit: Audit, cells: StoredCells) -> str:
    """The page of an audit folder, which speaks of the files beside it."""
    found = audit.estimate
    source = audit.source
    samples = source.label is None

    def content(positions: np.ndarray) -> pd.DataFrame:
        table = cells.frame(positions, source.columns).set_axis(list(source.uses), axis=1)
        table = pd.DataFrame(np.frompyfunc(unescape, 1, 1)(table.to_numpy()), columns=table.columns, dtype=object)
        for name in source.picture_folders:
            table[name] = source.pictures(name, table[name], positions)
        return table.drop(columns=[source.label], errors="ignore")

    suspects = suspects_section(found, content, partial(row_names, source))
    step = _folder_step(audit)
    opening = _opening(found, title=", ".join(source.file_rows), step=step, warnings=audit.warnings, samples=samples)
    if audit.review is None:
        return _page(found, opening, suspects, samples=samples)
    review = review_section(audit.review, found)
    return _page(found, replace(opening, lede=review.sentence), suspects, samples=samples, review=review)


def row_names(source: Source, positions: np.ndarray) -> Sequence[str]:
    return [f"Row {source.where(position)}" for position in positions]


def _page(
    found: NoiseEstimate, opening: Opening, suspects: Suspects, *, samples: bool, review: ReviewSection | None = None
) -> str:
    own = None if found._has_votes else own_score_curves(found)  # the scores of votes are no model's
    return render(
        "audit.html",
        opening,
        review=review,
        labels=labels_section(found, samples=samples),
        suspects=suspects,
        annotators=annotator_section(found),
        curves=None if own is None else audit_curves_section(own),
        curve_warnings=[] if own is None else [notice for notice in own.warnings if notice not in opening.warnings],
    )


def _opening(found: NoiseEstimate, *, title: str, step: Step, warnings: Sequence[Notice], samples: bool) -> Opening:
    findings = found
    return Opening(
        kind="Label audit",
        title=title,
        checked=found.check is not None,
        headline=samples_headline(findings) if samples else headline(findings),
        gauge=_gauge(found, samples=samples),
        sureness=_sureness(found),
        footing=footing(findings),
        step=step,
        warnings=warnings,
    )


def _gauge(found: NoiseEstimate, *, samples: bool) -> list[Line]:
    """The headline as bars. It has none where a short bar would pass for a sign that the labels are right."""
    findings = found
    if not findings._has_figures:
        return []
    if findings._random_part_only:
        return _floor_gauge(found)
    if found.trusted.any():
        return _hidden_rows_gauge(found)
    if samples:
        worst = np.argsort(-found.contamination, kind="stable")[:_MOST_SAMPLES]
        return [Line("Wrong in", [_contamination(found, k)], found.classes[k]) for k in worst]
    wrong = share_range(found.wrong_share, found.wrong_share_interval)
    if found.check is None:
        return [Line("Wrong labels", [wrong])] if wrong.low > 0 else []
    alone = findings._labels_alone
    before = share_range(alone.wrong_share, alone.wrong_share_interval, known=bool(findings._evidence.measured.any()))
    name = "By the labels alone" if found.random_mistakes else "Random part, by the labels alone"
    return [Line("By the spot check", [wrong]), Line("By the votes alone" if findings._has_votes else name, [before])]


def _floor_gauge(found: NoiseEstimate) -> list[Line]:
    """The floor under the wrong share, as a bar that stays open all the way up."""
    low = found.wrong_share_interval[0]
    if low == 0 or found.trusted.any() or found._classes_overlap:
        return []
    return [Line("Wrong labels", [Range(text=f"{percent(low)} or any higher share", value=None, low=low, high=1)])]


def _hidden_rows_gauge(found: NoiseEstimate) -> list[Line]:
    """The share of rows that carry the first trusted label, beside the share that are truly of that class."""
    k = int(found.trusted.argmax())
    if not found.measured[k]:
        return []
    labelled = exact_share(found.given_prior[k])
    true = share_range(found.true_prior[k], found.true_prior_interval[k])
    return [Line("Rows labelled", [labelled], found.classes[k]), Line("Rows truly", [true], found.classes[k])]


def _contamination(found: NoiseEstimate, k: int) -> Range:
    interval = found.contamination_interval[k]
    known = found._contamination_measured[k] and (found.check is not None or interval[0] > 0)
    return share_range(found.contamination[k], interval, known=known)


def _sureness(found: NoiseEstimate) -> str:
    ranges = how_often(found.confidence)
    if found.check is not None:
        return f"If the checked labels are right, {ranges}."
    findings = found
    if not findings._has_figures:
        return "Not at all. Nothing could be measured, which is no sign that the labels are right."
    if findings._has_votes:
        return (
            "Only as a guide. Annotators go wrong on the same hard items, so the truth is often twice as high or more."
        )
    doubts = int(np.sum(findings._overlapping | ~found.measured))
    if doubts:
        which = "every class" if doubts == len(found.classes) else f"{doubts:,} of the {len(found.classes):,} classes"
        return (
            f"Not very. In {which}, wrong labels cannot be told from rows "
            "that are just hard to classify. Even the ranges hold only if the mistakes are random."
        )
    if findings._random_part_only:
        return (
            "Only as a floor. Mistakes made by people or rules are mostly not random, so the truth usually lies above "
            "the ranges on this page."
        )
    return f"If {BOTH_ASSUMPTIONS}, {ranges}. Nobody has checked that."


def _step_in_python(found: NoiseEstimate) -> Step:
    review = review_advice(found, "with the highest found.suspicion")
    if found.check is not None:
        return Step(review)
    return Step(
        f"{review} To count and correct the wrong labels, have a person answer a few rounds of a review:",
        "review = demur.Review(X, y)\nrows = review.ask(50)\nreview.answer(rows, true_labels)",
    )


def _folder_step(audit: Audit) -> Step:
    if audit.review is not None:
        if audit.review.worth_continuing:
            advice = "In its folder, go on with the review, and then write the corrected table:"
            return Step(advice, "demur review .\ndemur apply . --out FILE")
        return Step(
            "Further looks have stopped paying. In its folder, write the corrected table:", "demur apply . --out FILE"
        )
    advice = review_advice(audit.estimate, f"at the top of {ROWS}")
    if audit.open_rows:
        rows = "open rows" if audit.answers else "rows"
        return Step(
            f"{advice} To count and correct the wrong labels, run the first command in its folder. Or have a person "
            f"fill in {ANSWER} for the {audit.open_rows:,} {rows} in {CHECK}, from the top, and run the second:",
            "demur review .\ndemur verify .",
        )
    check = audit.estimate.check
    if check is None or not check.rows_to_halve:
        return Step(f"{advice} To write the corrected table, run this in its folder:", "demur apply . --out FILE")
    return Step(
        f"{advice} In its folder, the first command corrects more labels, and the second halves the range:",
        f"demur review .\ndemur verify . --more {check.rows_to_halve}",
    )
