"""The page of an audit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from demur._core.cells.escaping import unescape
from demur._core.text import percent
from demur.metrics.own_scores import own_score_curves
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.estimate_wording import footing, headline, samples_headline
from demur.report.display import check_kind
from demur.report.label_sections import Labels
from demur.report.model_sections import Curves
from demur.report.page import Line, Opening, Range, Step, how_often, render
from demur.report.suspects import Cells, Suspects, check_cells
from demur.store import cell_file as stored
from demur.store.audit_folder import ROWS
from demur.store.audit_state import Audit, Source
from demur.store.check_sheet import ANSWER, CHECK

_MOST_SAMPLES = 4
_CHECK_IN_PYTHON = Step(
    "Have a person check about 200 rows. The answer then needs no assumption.",
    "plan = found.plan_check(200)\nplan.rows  # the rows to check\nplan.resolve(true_labels)",
)


def audit_page(found: NoiseEstimate, *, cells: Cells = None, title: str = "", samples: bool = False) -> str:
    """One self-contained HTML page on how wrong the labels are. Write it as UTF-8.

    Args:
        found: The result of `estimate_noise`, or of a spot check.
        cells: The audited table, to show the most suspect rows' content; or a function from positions to those rows.
        title: Names the data.
        samples: Whether each class was collected as a sample of its own. Contamination then leads.
    """
    check_kind("found", found, NoiseEstimate, "the result of estimate_noise")
    check_cells(found, cells)
    suspects = Suspects.of(found, cells)
    step = _CHECK_IN_PYTHON if found.check is None else Step(_review(suspects, "found.flagged"))
    return _page(found, _opening(found, title, step, samples), suspects, samples)


def folder_page(audit: Audit, cells: stored.Cells) -> str:
    """The same for an audit folder, which speaks of the files beside it."""
    found, source = audit.estimate, audit.source

    def content(positions: np.ndarray) -> pd.DataFrame:
        table = cells.frame(positions, source.columns).set_axis(list(source.uses), axis=1)
        return table.drop(columns=[source.label], errors="ignore").map(unescape)

    suspects, samples = Suspects.of(found, content, lambda at: row_names(source, at)), source.label is None
    opening = _opening(found, ", ".join(source.file_rows), _folder_step(audit, suspects), samples)
    return _page(found, replace(opening, warnings=audit.warnings), suspects, samples)


def row_names(source: Source, positions: np.ndarray) -> Sequence[str]:
    return [f"Row {source.where(position)}" for position in positions]


def gauge(found: NoiseEstimate, samples: bool = False) -> list[Line]:
    """The headline as bars. It has none where a short bar would pass for a sign that the labels are right."""
    if not found.measured.any():
        return []
    if found.trusted.any():
        k = int(found.trusted.argmax())
        share, true = found.given_prior[k], Range.of_share(found.true_prior[k], found.true_prior_interval[k])
        labelled = Line("Rows labelled", [Range(percent(share), "", share, share, share)], found.classes[k])
        return [labelled, Line("Rows truly", [true], found.classes[k])] if found.measured[k] else []
    if samples:
        worst = np.argsort(-found.contamination, kind="stable")[:_MOST_SAMPLES]
        return [Line("Wrong in", [_contamination(found, k)], found.classes[k]) for k in worst]
    alone, wrong = findings_of(found).labels_alone, Range.of_share(found.wrong_share, found.wrong_share_interval)
    if found.check is not None:
        before = Range.of_share(
            alone.wrong_share, alone.wrong_share_interval, known=bool(findings_of(found).evidence.measured.any())
        )
        return [Line("By the spot check", [wrong]), Line("By the labels alone", [before])]
    return [Line("Wrong labels", [wrong])] if wrong.low > 0 else []


def _page(found: NoiseEstimate, opening: Opening, suspects: Suspects, samples: bool) -> str:
    labels, curves = Labels.of(found, samples=samples), Curves.of_own_scores(own_score_curves(found))
    return render("audit.html", opening, labels=labels, suspects=suspects, curves=curves)


def _opening(found: NoiseEstimate, title: Any, step: Step, samples: bool) -> Opening:
    return Opening(
        kind="Label audit",
        title=str(title),
        checked=found.check is not None,
        headline=samples_headline(findings_of(found)) if samples else headline(findings_of(found)),
        gauge=gauge(found, samples),
        sureness=_sureness(found),
        footing=footing(findings_of(found)),
        step=step,
        warnings=found.warnings,
    )


def _contamination(found: NoiseEstimate, k: int) -> Range:
    interval = found.contamination_interval[k]
    known = found.measured[k] and (found.check is not None or interval[0] > 0)
    return Range.of_share(found.contamination[k], interval, known=known)


def _sureness(found: NoiseEstimate) -> str:
    ranges = f"ranges like those here {how_often(found.confidence)}"
    if found.check is not None:
        return f"If the checked labels are right, {ranges}."
    if not found.measured.any():
        return "Not at all. Nothing could be measured, which is no sign that the labels are right."
    doubts = int(np.sum(findings_of(found).evidence.overlaps | ~found.measured))
    if doubts:
        which = "every class" if doubts == len(found.classes) else f"{doubts:,} of the {len(found.classes):,} classes"
        return (
            f"Not very. In {which}, wrong labels cannot be told from rows "
            "that are just hard to classify. Go by the ranges, and even those hold only if the mistakes are random."
        )
    return f"If the mistakes are random, {ranges}. Nobody has checked that they are."


def _review(suspects: Suspects, where: str) -> str:
    if not suspects.flagged:
        return "No single row is likely enough to be wrong to be flagged. To review some, start with the most suspect."
    return f"Review the {suspects.flagged:,} flagged {'row' if suspects.flagged == 1 else 'rows'} in {where}."


def _folder_step(audit: Audit, suspects: Suspects) -> Step:
    check, left = audit.estimate.check, len(audit.plan.rows) - len(audit.answers)
    if left:
        return Step(
            f"Have a person fill in {ANSWER} for the {left:,} {'open ' * bool(audit.answers)}rows in {CHECK}, from the "
            "top. Then run this in its folder, for an answer that needs no assumption:",
            "demur verify .",
        )
    review = _review(suspects, "the subfolder rows" if audit.is_partitioned else ROWS)
    if check is None or not check.rows_to_halve:
        return Step(review)
    return Step(f"{review} To halve the range, run this in its folder:", f"demur verify . --more {check.rows_to_halve}")
