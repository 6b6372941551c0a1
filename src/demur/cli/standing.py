"""What `audit`, `verify`, `review` and `demo` show of an audit folder."""

import shlex
from dataclasses import replace

import numpy as np

from demur._core.summary import Summary
from demur._core.text import percent, span
from demur.audit.row_store import RESULT_PARTS
from demur.cli.console import BLANK, Command, Paragraph, show, show_result, warn
from demur.noise.detected import detected_notes
from demur.noise.tags import TagEstimate
from demur.noise.twins import twin_notes
from demur.noise.wording import flags_note, review_advice
from demur.report.pages.annotators import annotator_summaries
from demur.report.pages.shares import share_summaries
from demur.report.pages.tags import is_random_part, worst_tags
from demur.workspace.state import CHECKERS, NEXT_VOTES, REPORT, ROWS, SUMMARY
from demur.workspace.views import Standing

_MOST_CLASSES_SHOWN = 20  # so that the headline stays on the screen
_MOST_CHECKERS_SHOWN = 5
_MEANINGS = (
    "Flip rate: the share of a true class that carries a wrong label. Contamination: the share of a given label that "
    "is wrong."
)
_MEANINGS_FOR_TAGS = (
    "Missed: of the rows that truly have a tag, the share that were not given it. Added wrongly: of the rows that were "
    "given it, the share that should not have it."
)


def show_standing(standing: Standing, *, as_json: bool = False) -> None:
    """The result, ending with what to do next."""
    show_figures(standing, as_json=as_json)
    show_next_steps(standing, aside=as_json)


def show_figures(standing: Standing, *, as_json: bool = False) -> None:
    summaries = _of_measuring(standing) if standing.audit.is_for_measuring else _of_fixing(standing)
    warn([*standing.notices, *standing.summary.warnings])
    show_result(summaries, standing.content, as_json=as_json)


def _of_fixing(standing: Standing) -> list[Summary]:
    found = standing.estimate
    summary = standing.summary
    (table,) = summary.tables
    if isinstance(found, TagEstimate):
        worst, meanings, which = worst_tags(found), _MEANINGS_FOR_TAGS, "worst of {:,} tags"
        is_floor = is_random_part(found)
    else:
        worst, meanings = np.argsort(-found.contamination, kind="stable"), _MEANINGS
        which, is_floor = "most contaminated of {:,} classes", found._random_part_only
    shown = [k for k in standing.audit.brief.in_order(found.classes) if k in worst[:_MOST_CLASSES_SHOWN]]
    notes = [meanings, *summary.notes]
    if len(shown) < len(table):
        notes[0] += f" These are the {len(shown)} {which.format(len(table))}; {SUMMARY} has them all."
    if is_floor and not found._has_votes:
        notes[-1] += " If you know that the mistakes are random, pass --random-mistakes."
    summaries = [replace(summary, tables=[table.iloc[shown]], notes=notes), *annotator_summaries(found)]
    if standing.measures is not None:
        summaries += share_summaries(standing.measures)
    if standing.corrections is not None:
        summaries.append(Summary(headline=standing.review_sentence, notes=[*_of_answers(standing), standing.outlook]))
    return summaries


def _of_measuring(standing: Standing) -> list[Summary]:
    assert standing.measures is not None
    summaries = [*share_summaries(standing.measures), *annotator_summaries(standing.estimate)]
    return [*summaries, Summary(headline=standing.outlook, notes=_of_answers(standing))]


def _of_answers(standing: Standing) -> list[str]:
    counts = standing.counts
    notes = [counts.sentence, _checkers(standing), counts.dispute_advice(standing.folder, standing.audit)]
    return list(filter(None, notes)) if counts.checked else []


def show_next_steps(standing: Standing, *, aside: bool = False) -> None:
    blank = replace(BLANK, aside=aside)
    show([blank, Paragraph(_files(standing), aside=aside), blank])
    if standing.history.open_seats:
        vocabulary = replace(standing.audit.vocabulary, classes=standing.audit.grades_or_classes)
        show([Paragraph(f"Answer the sheets from the top, with {vocabulary.hint}.", aside=aside)])
    for purpose, command in standing.next_steps(shlex.quote(str(standing.folder))):
        show([Paragraph(f"To {purpose}:", aside=aside), Command(command, aside=aside)])


def _checkers(standing: Standing) -> str:
    """The least accurate first. Nothing if every answer was declared right."""
    if not any(entry.authority == "fallible" for entry in standing.history.entries):
        return ""
    lines = standing.checkers.dropna().sort_values("accuracy")[:_MOST_CHECKERS_SHOWN].to_numpy()
    each = "; ".join(f"{name} {percent(value)} ({span(ends)})" for name, _, value, *ends in lines)
    return each and f"How often the checkers are right: {each}. {standing.folder / CHECKERS} has them all."


def _files(standing: Standing) -> str:
    folder = standing.folder
    found = standing.estimate
    evidence = f"Open {folder / REPORT} to see the evidence. {folder / SUMMARY} has the figures."
    if standing.audit.is_for_measuring:
        return evidence
    sentences = [] if standing.corrections else [review_advice(found, f"at the top of {folder / ROWS}")]
    if found._has_votes:
        sentences.append(f"{folder / NEXT_VOTES} has the items that most need another vote.")
    else:
        sentences.append(flags_note(standing.content["flagged_rows"]))
    sentences += detected_notes(found, standing.audit.source.splits)
    if not isinstance(found, TagEstimate):
        sentences += twin_notes(found)
    if standing.audit.partitioning is not None:
        sentences.append(f"{ROWS} lists the most suspect, and {folder / RESULT_PARTS} has every row as Parquet.")
    return " ".join([*sentences, evidence])
