"""The page of an audit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from demur._core.frames import in_pandas
from demur._core.interval import Interval
from demur._core.rows import Block, FileRows
from demur._core.text import percent
from demur.metrics.evaluate import own_score_curves
from demur.noise.detected import Copies, detected_columns, outlier_count
from demur.noise.estimate import NoiseEstimate
from demur.noise.tags import TagEstimate
from demur.noise.twins import shown_twins
from demur.noise.wording import BOTH_ASSUMPTIONS, answers_footing, review_advice, samples_headline
from demur.report.pages.annotators import annotator_section
from demur.report.pages.labels import Cell, Cells, RowNames, content_of, labels_section, names_of, suspects_section
from demur.report.pages.measures import audit_curves
from demur.report.pages.page import Bar, Line, Opening, Step, Table, render, sure_if
from demur.report.pages.shares import SharesSection, shares_section
from demur.report.pages.tags import is_random_part, rates_table, tag_gauge, tag_sureness
from demur.report.plots.display import check_kind
from demur.report.plots.rates import estimate_and_grades
from demur.review.review import Review
from demur.review.tags.review import TagReview
from demur.workspace.cells import Cells as StoredCells
from demur.workspace.shares import TrueShares
from demur.workspace.state import ROWS, Source
from demur.workspace.views import Standing, answers_of

_MOST_SAMPLES = 4  # bars that leave room on the first screen for what to do next
_MOST_CHANGES_LISTED = 12
_MOST_DISPUTES_LISTED = 12

# These bound a page's size, and how much of the user's table it gives away.
_MOST_EXAMPLES = 5
_MOST_MEMBERS = 5  # that are named, of one group


class Dispute(NamedTuple):
    row: str
    answers: Sequence[tuple[str | None, str]]  # each checker, and their answer
    outcome: str


@dataclass(frozen=True, kw_only=True)
class ReviewSection:
    as_of: str
    sentence: str
    outlook: str
    before_and_after: Table | None  # None until a random row has an answer
    changes: Sequence[tuple[str | None, str, int]]  # the given label, the new one, and the rows
    rows_not_listed: int
    footing: str  # on the checkers' slips
    checkers: Table
    disputed: int
    disputes: Sequence[Dispute]  # the least sure of those


def audit_page(found: NoiseEstimate | Review, *, cells: Cells = None, title: str = "", samples: bool = False) -> str:
    """Make a self-contained HTML page on how wrong the labels are.

    Parameters
    ----------
    found : NoiseEstimate or Review
        The result of `estimate_noise` or of a spot check, or a review. One that measures gets a page of true shares.
    cells : pandas.DataFrame or callable, optional
        The audited table, or a function from an array of positions to those rows.
        The page then shows the content of the 30 most suspect rows, and of up to 10 copies and rows of no class,
        with any pictures that their paths lead to.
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
    >>> import demur
    >>> X, given, _ = demur.datasets.make_noisy_classification(random_state=0)
    >>> found = demur.estimate_noise_from_scores(X["x1"] - X["x0"], given, random_state=0)
    >>> page = demur.report.audit_page(found, title="tickets")
    >>> "<title>Label audit: tickets</title>" in page
    True
    """
    check_kind("found", found, NoiseEstimate | TagEstimate | Review, "the result of estimate_noise, or a Review")
    if isinstance(found, TagEstimate | TagReview):
        tagged: Any = found.estimate if isinstance(found, TagReview) else found
        return tags_page(_opening(tagged, title=str(title), step=_step_in_python(tagged), samples=False), tagged, cells)
    estimate, grades = estimate_and_grades(found)
    opening = _opening(estimate, title=str(title), step=_step_in_python(estimate), samples=samples)
    if isinstance(found, Review) and found._brief.goal == "measure":
        measures = TrueShares(review=found, by=found._brief.segments)
        opening = replace(opening, summary=measures.summary, step=Step(measures.outlook))
        return _measuring_page(measures, opening, cells)
    return _page(estimate, opening, cells, samples=samples, grades=grades)


def folder_page(standing: Standing, cells: StoredCells) -> str:
    """The page of an audit folder, which speaks of the files beside it."""
    found = standing.estimate
    source = standing.audit.source
    samples = source.label is None

    def content(positions: np.ndarray) -> pd.DataFrame:
        table = cells.frame(positions)
        for name, paths in source.pictures(table, positions).items():
            table[name] = paths
        return table.drop(columns=[source.label, *source.tag_columns, *source.hidden], errors="ignore")

    opening = _opening(found, title=", ".join(source.file_rows), step=_folder_step(standing), samples=samples)
    opening = replace(opening, summary=standing.summary, lede=standing.review_sentence)
    names = partial(row_names, source)
    measures, review = standing.measures, _review_section(standing)
    if isinstance(found, TagEstimate):
        return tags_page(opening, found, content, names, review=review)
    if measures is not None and standing.audit.is_for_measuring:
        return _measuring_page(measures, opening, content, names, review)
    grades = None if standing.audit.brief.grades is None else np.array(standing.audit.grades_or_classes)
    shares = None if measures is None else shares_section(measures)
    return _page(
        found,
        opening,
        content,
        names,
        samples=samples,
        grades=grades,
        review=review,
        shares=shares,
        files=source.splits,
    )


def row_names(source: Source, positions: np.ndarray) -> Sequence[str]:
    return [f"Row {source.files.where(position)}" for position in positions]


def tags_page(opening: Opening, found: Any, cells: Cells, names: RowNames | None = None, **sections: object) -> str:
    """For several tags a row. `found` is their estimate, or None. Other `sections` are a review's or a model's."""
    if found is not None:
        suspects = suspects_section(found, cells, names)
        sections = {
            "rates": rates_table(found),
            "random_part_only": is_random_part(found),
            "suspects": suspects,
        } | sections
    return render("tags.html", opening, found=found, **{"review": None, "overall": None} | sections)


def _page(
    found: NoiseEstimate,
    opening: Opening,
    cells: Cells,
    names: RowNames | None = None,
    *,
    samples: bool,
    grades: np.ndarray | None = None,
    review: ReviewSection | None = None,
    shares: SharesSection | None = None,
    files: FileRows | None = None,
) -> str:
    suspects = suspects_section(found, cells, names)
    own = None if found._has_votes else own_score_curves(found)  # the scores of votes are no model's
    return render(
        "audit.html",
        opening,
        review=review,
        shares=shares,
        labels=labels_section(found, samples=samples, grades=grades),
        suspects=suspects,
        detected=detected_section(found, in_pandas(cells), names, files),
        twins=shown_twins(found),
        annotators=annotator_section(found),
        own=own,
        curves=[] if own is None else audit_curves(own),
    )


def _measuring_page(
    measures: TrueShares,
    opening: Opening,
    cells: Cells,
    names: RowNames | None = None,
    review: ReviewSection | None = None,
) -> str:
    """It has no figure from the labels alone, which cannot see a judge's leanings."""
    found, grades = estimate_and_grades(measures.review)
    is_checked = found.check is not None
    return render(
        "measuring.html",
        _as_measuring(opening, measures),
        shares=shares_section(measures),
        review=review,
        labels=labels_section(found, samples=False, grades=grades, with_evidence=False) if is_checked else None,
        suspects=suspects_section(found, cells, names) if is_checked else None,
        annotators=annotator_section(found),
    )


def _as_measuring(opening: Opening, measures: TrueShares) -> Opening:
    gauge = []
    if measures.is_measured and measures.of is not None:
        gauge = [
            Bar.counted("Labelled", measures.given_overall, measures.of),
            Bar("Truly", measures.overall, measures.of),
        ]
    sureness = "Not at all, until some rows are checked."
    if measures.review.earlier_check in ("assumed", "passed"):
        sureness = sure_if("the judge errs as it did in the earlier batch", measures.review.estimate.confidence)
    elif measures.is_measured:
        sureness = opening.sureness
    lede = measures.leader if measures.is_measured and measures.by is not None else ""
    return replace(opening, kind="True shares", lede=lede, gauge=gauge, sureness=sureness)


def _opening(found: NoiseEstimate, *, title: str, step: Step, samples: bool) -> Opening:
    summary = found._summary()
    return Opening(
        kind="Label audit",
        title=title,
        checked=found.check is not None,
        summary=replace(summary, headline=samples_headline(found)) if samples else summary,
        gauge=tag_gauge(found) if isinstance(found, TagEstimate) else _gauge(found, samples=samples),
        sureness=tag_sureness(found) if isinstance(found, TagEstimate) else _sureness(found),
        step=step,
    )


def _gauge(found: NoiseEstimate, *, samples: bool) -> list[Bar]:
    """The headline as bars. It has none where a short bar would pass for a sign that the labels are right."""
    if not found._has_figures:
        return []
    if found._random_part_only:
        return _floor_gauge(found)
    if found.trusted.any():
        return _hidden_rows_gauge(found)
    if samples:
        worst = np.argsort(-found.contamination, kind="stable")[:_MOST_SAMPLES]
        return [Bar("Wrong in", _contamination(found, k), found.classes[k]) for k in worst]
    wrong = Interval.of(found.wrong_share, found.wrong_share_interval)
    if found.check is None:
        return [Bar("Wrong labels", wrong)] if wrong.low > 0 else []
    alone = found._labels_alone
    before = Interval.of(alone.wrong_share if found._evidence.measured.any() else np.nan, alone.wrong_share_interval)
    name = "By the labels alone" if found.random_mistakes else "Random part, by the labels alone"
    return [Bar("By the spot check", wrong), Bar("By the votes alone" if found._has_votes else name, before)]


def _floor_gauge(found: NoiseEstimate) -> list[Bar]:
    """The floor under the wrong share, as a bar that stays open all the way up."""
    low = found.wrong_share_interval[0]
    if low == 0 or found.trusted.any() or found._classes_overlap:
        return []
    return [Bar("Wrong labels", Interval(np.nan, low, 1), text=f"{percent(low)} or any higher share")]


def _hidden_rows_gauge(found: NoiseEstimate) -> list[Bar]:
    """The share of rows that carry the first trusted label, beside the share that are truly of that class."""
    k = int(found.trusted.argmax())
    if not found.measured[k]:
        return []
    true = Interval.of(found.true_prior[k], found.true_prior_interval[k])
    return [
        Bar.counted("Rows labelled", found.given_prior[k], found.classes[k]),
        Bar("Rows truly", true, found.classes[k]),
    ]


def _contamination(found: NoiseEstimate, k: int) -> Interval:
    ends = found.contamination_interval[k]
    known = found._contamination_measured[k] and (found.check is not None or ends[0] > 0)
    return Interval.of(found.contamination[k] if known else np.nan, ends)


def _sureness(found: NoiseEstimate) -> str:
    if found.check is not None:
        may_slip = found._survey is not None and len(found._survey.sample.imputed) > 1
        return sure_if(
            "the checkers share few mistakes" if may_slip else "the checked labels are right", found.confidence
        )
    if not found._has_figures:
        return "Not at all. Nothing could be measured, which is no sign that the labels are right."
    if found._has_votes:
        return (
            "Only as a guide. Annotators go wrong on the same hard items, so the truth is often twice as high or more."
        )
    doubts = int(np.sum(found._overlapping | ~found.measured))
    if doubts:
        which = "every class" if doubts == len(found.classes) else f"{doubts:,} of the {len(found.classes):,} classes"
        return (
            f"Not very. In {which}, wrong labels cannot be told from rows "
            "that are just hard to classify. Even the ranges hold only if the mistakes are random."
        )
    if found._random_part_only:
        return (
            "Only as a floor. Mistakes made by people or rules are mostly not random, so the truth usually lies above "
            "the ranges on this page."
        )
    return f"{sure_if(BOTH_ASSUMPTIONS, found.confidence)} Nobody has checked that."


def _step_in_python(found: NoiseEstimate) -> Step:
    review = review_advice(found, "with the highest found.suspicion")
    if found.check is not None:
        return Step(review)
    return Step(
        f"{review} To count and correct the wrong labels, have a person answer a few rounds of a review:",
        "review = demur.Review(X, y)\nrows = review.ask(50)\nreview.answer(rows, true_labels)",
    )


def _folder_step(standing: Standing) -> Step:
    steps = list(standing.next_steps("."))
    if not steps:
        return Step(standing.outlook)
    purposes, commands = zip(*steps, strict=True)
    advice = f"{ROWS} suggests the corrected labels. {standing.outlook}"
    if standing.corrections is None:
        advice = review_advice(standing.estimate, f"at the top of {ROWS}")
    if standing.audit.is_for_measuring:
        advice = standing.outlook
    return Step(f"{advice} In its folder, you can {', or '.join(purposes)}:", "\n".join(commands))


def _review_section(standing: Standing) -> ReviewSection | None:
    found = standing.estimate
    done = standing.corrections
    if done is None or standing.progress is None:
        return None
    before_and_after = None
    if done.remaining is not None:
        lines = [
            Line("Before", [Interval.of(found.wrong_share, found.wrong_share_interval)], "as they were given"),
            Line("After", [done.remaining], "as demur apply writes them"),
        ]
        heading, wrong = ("Tags", "Rows with a wrong one") if standing.audit.tags else ("Labels", "Wrong")
        before_and_after = Table(heading=heading, columns=[(wrong, "")], lines=lines)
    latest = max((entry.time for entry in standing.history.entries), default=None)
    checkers = [
        Line(one.checker, [Interval(one.accuracy, one.low, one.high)], f"{one.answers:,} answers")
        for one in standing.checkers.sort_values("accuracy").itertuples()
    ]
    disputed = answers_of(standing.progress).query("disputed").sort_values("probability", kind="stable")
    disputes = [
        Dispute(
            standing.audit.source.files.where(row),
            own[["checker", "answer"]].to_numpy().tolist(),
            own["outcome"].iloc[0],
        )
        for row, own in islice(disputed.groupby("row", sort=False), _MOST_DISPUTES_LISTED)
    ]
    accuracy = ("Accuracy", "Of the answers other than “cannot tell”, the share that are right")
    return ReviewSection(
        as_of="" if latest is None else f"{latest.astimezone():%Y-%m-%d at %H:%M %Z}",
        footing="" if standing.audit.tags else answers_footing(found),
        checkers=Table(heading="Checker", columns=[accuracy], lines=checkers, subject="checkers"),
        disputed=standing.counts.disputed,
        disputes=disputes,
        sentence=f"{standing.counts.sentence} {standing.review_sentence}",
        outlook=standing.outlook,
        before_and_after=before_and_after,
        changes=done.changes[:_MOST_CHANGES_LISTED],
        rows_not_listed=sum(rows for _, _, rows in done.changes[_MOST_CHANGES_LISTED:]),
    )


class Example(NamedTuple):
    """A row, or a group of copies with the cells of its first."""

    members: list[tuple[str, Any]]  # the name and the label of each row
    more: int
    cells: list[Cell]


class Groups(NamedTuple):
    copies: Copies
    examples: list[Example]


class Detected(NamedTuple):
    """`outliers` and `copies` are None if they were not sought, and `crossing` unless the rows are of several files."""

    outliers: int | None
    outlier_examples: list[Example]
    copies: Copies | None
    conflicting: Groups | None
    crossing: Groups | None


def detected_section(found: NoiseEstimate, cells: Cells, names: RowNames | None, files: FileRows | None) -> Detected:
    labels = np.array([*found.classes, None], dtype=object)

    def examples(groups: Sequence[Block]) -> list[Example]:
        if not groups:
            return []
        content, _ = content_of(cells, np.array([group.position[0] for group in groups]))
        return [
            Example(members(group), max(len(group) - _MOST_MEMBERS, 0), own)
            for group, own in zip(groups, content, strict=True)
        ]

    def members(group: Block) -> list[tuple[str, Any]]:
        """One of each label and file comes first, so that those which are named show the difference."""
        kinds = pd.DataFrame({"label": group.given, "file": 0 if files is None else files.numbers(group.position)})
        shown = group[np.sort(np.argsort(kinds.duplicated().to_numpy(), kind="stable")[:_MOST_MEMBERS])]
        return list(zip(names_of(shown.position, names), labels[shown.given], strict=True))

    def largest(copies: Copies | None) -> Groups | None:
        if copies is None:
            return None
        items = copies.rows.extra["item"]
        chosen = pd.Series(items).value_counts().index[:_MOST_EXAMPLES]
        return Groups(copies, examples([copies.rows[items == item] for item in chosen]))

    def score(block: Block) -> np.ndarray:
        return -detected_columns(found, block)["outlier_score"]

    def flagged(block: Block) -> np.ndarray:
        return detected_columns(found, block)["outlier"].to_numpy(int, na_value=0) - 1

    outliers = outlier_count(found)
    worst = found._rows.smallest(score, flagged, np.array([_MOST_EXAMPLES])) if outliers else None
    copies = Copies.of(found)
    return Detected(
        outliers=outliers,
        outlier_examples=[] if worst is None else examples([worst[at : at + 1] for at in range(len(worst))]),
        copies=copies,
        conflicting=largest(None if copies is None else copies.conflicting),
        crossing=largest(None if copies is None else copies.crossing(files)),
    )
