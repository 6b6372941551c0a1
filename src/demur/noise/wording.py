"""An estimate in plain words. The terminal, notebooks and the report all say it the same way.

Labels alone show only the mistakes that strike at random. Unless the user has declared that those are all of them, a
headline gives no estimate and no ceiling, but only the low end of the interval, as a floor.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from demur._core.errors import listed
from demur._core.interval import Interval
from demur._core.rows import AbsentRows
from demur._core.summary import Summary
from demur._core.text import percent, span
from demur.noise.annotators import VOTES_ASSUMPTION
from demur.noise.check import CheckSummary, bears_out
from demur.noise.detected import detected_notes
from demur.noise.twins import twin_notes

if TYPE_CHECKING:
    from demur.noise.estimate import NoiseEstimate
    from demur.survey.totals import Survey

# What every figure from labels alone assumes. It reads on from "assumes that" or "holds if".
BOTH_ASSUMPTIONS = "mistakes strike at random within each class and each class stands alone somewhere"

# What a check's figures say of its answers. Each reads on from "The figures".
TAKEN_AS_RIGHT = "take the answers as right"
PLAUSIBLE_SLIPS = "allow for checkers' slips at plausible rates, which one look at each row cannot measure"

_TOO_WIDE_FOR_A_FIGURE = 0.5  # an interval that spans more than half of all that is possible
_MOST_SAMPLES_NAMED = 4


def assumptions(found: NoiseEstimate) -> str:
    """What a correction by its flip rates assumes, until a check replaces them."""
    return (
        f"{VOTES_ASSUMPTION}, and those left strike at random within each class"
        if found._has_votes
        else BOTH_ASSUMPTIONS
    )


def check_assumption(survey: Survey) -> str:
    """What a check of these very rows assumes. It reads on from "assumes that"."""
    has_slips = len(survey.sample.imputed) > 1
    answers = (
        "the checkers, whose slips it allows for, share few mistakes" if has_slips else "the checked labels are right"
    )
    return f"{answers}. It assumes nothing about how mistakes arise"


def says_little(low: float, high: float) -> bool:
    """Whether a share's interval is so wide that the share is "not known yet"."""
    return bool(high - low > _TOO_WIDE_FOR_A_FIGURE)


def left_sentence(found: NoiseEstimate, remaining: Interval) -> str:
    """How many of a review's labels are still wrong."""
    interval = f"({_level(found)}: {span(remaining.ends)})"
    if says_little(*remaining.ends):
        return f"How many labels are still wrong is not known yet {interval}."
    return f"About {percent(remaining.value)} of the labels are still wrong {interval}."


def headline(found: NoiseEstimate) -> str:
    """How wrong the labels are, and how sure that is."""
    if not found._has_figures:
        return "The labels alone cannot show how many of them are wrong."
    if found.trusted.any():
        return _hidden_rows(found)
    total = found.label_counts.sum()
    low, high = found.wrong_share_interval
    if found._rests_on_votes:
        return (
            f"How many of the {total:,} combined labels are wrong is unknown without a spot check. The votes alone "
            f"point to {percent(found.wrong_share)}, but hide any mistake that the annotators share. The truth may be "
            "far higher."
        )
    if found._random_part_only:
        floor = f"affect at least {percent(low)}" if low > 0 else None
        return f"How many of the {total:,} labels are wrong is unknown without a spot check. {_floor(found, floor)}"
    if found.check is None and low == 0:
        most = f"Random mistakes could affect as many as {percent(high)} of the {total:,} labels."
        if found._classes_overlap:
            return f"The classes overlap too much to count wrong labels. {most}"
        return f"The labels alone show no clear sign of random mistakes, which does not prove them right. {most}"
    labels = "combined labels" if found._has_votes else "labels"
    wrong = f"of the {total:,} {labels} are wrong"
    interval = f"({_level(found)}: {span(found.wrong_share_interval)})"
    if found.check is not None and says_little(low, high):
        return f"How many {wrong} is not known yet {interval}."
    return f"About {percent(found.wrong_share)} {wrong} {interval}."


def _floor(found: NoiseEstimate, floor: str | None) -> str:
    """What the random mistakes come to. `floor` says what they do at the least, and is None if that is nothing."""
    if floor is None and found._classes_overlap:
        return "The classes overlap too much to count even the random mistakes."
    if floor is None:
        return (
            "The labels show no clear sign of random mistakes. That does not prove them right, since other mistakes "
            "leave no sign."
        )
    if found._classes_overlap:
        return (
            f"Random mistakes alone seem to {floor}, but classes overlap, so that is no sure floor. "
            "The truth may also be far higher."
        )
    return f"Random mistakes alone {floor}, unless the classes overlap. The truth may be far higher."


def _hidden_rows(found: NoiseEstimate) -> str:
    """With trusted labels, the question is how many more rows belong to those classes."""
    total = found.label_counts.sum()
    labelled_share = found.given_prior[found.trusted].sum()
    hidden_share = max(found.true_prior[found.trusted].sum() - labelled_share, 0)
    if len(found.classes) == 2 and found.other_share == 0:  # then the hidden rows are the wrong labels
        low, high = found.wrong_share_interval
    else:
        low, high = np.maximum(found.true_prior_interval[found.trusted].sum(axis=0) - labelled_share, 0)

    hidden = f"rows of {listed(found.classes[found.trusted])} are hidden under another label"
    if found._random_part_only:
        least = int(low * total)
        floor = f"hide at least {least:,}" if least else None
        return f"How many {hidden} is unknown without a spot check. {_floor(found, floor)}"
    interval = f"({_level(found)}: {low * total:,.0f} to {high * total:,.0f})"
    beside = f"beside the {found.label_counts[found.trusted].sum():,} labelled so"
    if not found.measured[found.trusted].all():
        return f"An unknown number of {hidden} {interval}, {beside}."
    return f"About {hidden_share * total:,.0f} {hidden} {interval}, {beside}."


def _level(found: NoiseEstimate) -> str:
    return f"{100 * found.confidence:g}% interval"


def footing(found: NoiseEstimate) -> str:
    """What the figures rest on."""
    if found.check is not None:
        return _footing_of_check(found, found.check)
    if found._has_votes:
        return (
            f"This rests on the votes alone, and assumes that {VOTES_ASSUMPTION}. Where most of them go wrong on the "
            "same item, that looks like a right label, and they all look more accurate than they are. Only checked "
            f"answers can tell. Of the votes, {percent(found.disagreement)} differ from their item's combined label."
        )
    disagreement = f"A model that never saw a row's label disagrees with it on {percent(found.disagreement)} of rows."
    if found.random_mistakes:
        return f"This rests on the labels alone, and assumes that {BOTH_ASSUMPTIONS}. {disagreement}"
    return (
        "This rests on the labels alone, which show only the random part of the mistakes. The figures are the whole "
        f"truth only if {BOTH_ASSUMPTIONS}. People and rules go wrong on hard items and in patterns, which this cannot "
        f"see, so the truth may be far worse. {disagreement}"
    )


def answers_footing(found: NoiseEstimate) -> str:
    """Whether the answers were taken as right, or else what is known of the checkers' slips."""
    beliefs = found._beliefs
    if beliefs is None and found._survey is not None and len(found._survey.sample.imputed) > 1:  # in a saved model
        return "The figures allow for checkers' slips."
    right: list[float] = []  # the chance of that, for each answer that may be a slip
    has_second_look = False
    if beliefs is not None:
        for position, posterior in zip(beliefs.positions.tolist(), beliefs.posteriors, strict=True):
            answers = [answer for answer in found._looks.standing.get(position, ()) if answer.code >= 0]
            fallible = [posterior[answer.code] for answer in answers if answer.authority == "fallible"]
            right += fallible
            has_second_look |= bool(fallible) and len(answers) > 1
    if not has_second_look:
        return f"The figures {PLAUSIBLE_SLIPS if right else TAKEN_AS_RIGHT}."
    return (
        f"The figures allow for checkers' slips, in about {percent(1 - np.mean(right))} of the answers, and leave "
        "room for mistakes that they share."
    )


def _footing_of_check(found: NoiseEstimate, check: CheckSummary) -> str:
    size = "one row" if check.rows_checked == 1 else f"{check.rows_checked:,} rows"
    unsure = f" and {check.rows_unsure:,} undecided" if check.rows_unsure else ""
    has_picked = any(ask.purpose == "fix" and ask.position in found._looks.outcomes for ask in found._looks.asks)
    kind = "review" if has_picked else "spot check"
    sentences = [
        f"This rests on a {kind} of {size}, with {check.rows_wrong:,} found wrong{unsure}, "
        "and assumes nothing about how mistakes arise.",
        answers_footing(found),
    ]
    if has_picked:
        sentences.append("Many of those rows were picked for being doubtful, which the figures allow for.")
    if not found.measured.all():
        names = listed(found.classes[~found.measured])
        sentences.append(f"It could not measure the flip rate of {names}, and unknown does not mean zero.")
    sentences.append(_verdict_on_labels_alone(found, check))
    if check.rows_to_halve:
        rows = "random rows" if has_picked else "rows"
        sentences.append(f"About {check.rows_to_halve:,} more {rows} would halve the interval.")
    return " ".join(sentences)


def _verdict_on_labels_alone(found: NoiseEstimate, check: CheckSummary) -> str:
    evidence = found._evidence
    if found._has_votes:
        return f"The votes alone suggested {percent(found._labels_alone.wrong_share)}."
    if not check.agrees or not evidence.measured.any():
        return "The labels alone could not have shown this."
    if not evidence.measured.all():
        return "The labels alone left some flip rates unknown, so it cannot tell whether rates are constant per class."
    if found.measured.all() and bears_out(check, found._labels_alone):
        return "It bears out the labels-alone figure for every class, so constant rates per class are believable here."
    return "It neither contradicts the labels-alone figures nor bears them out for every class."


def review_advice(found: NoiseEstimate, where: str) -> str:
    """How many rows to review first. `where` says where to find them in order, as in "at the top of rows.csv"."""
    if found._beliefs is not None:
        return "Go on with a review, which chooses the rows that most need a look."
    count = found._review_first
    if count == 0:
        return "No row is left to review."
    rows = "row" if count == 1 else f"{count:,} rows"
    if not found._has_figures:
        return f"The scores single out no row, so first review a random {rows}."
    return f"First review the {rows} {where}."


def flags_note(flagged: int) -> str:
    """How many rows are flagged, in words that cannot be taken for all that are wrong."""
    if flagged == 0:
        return "No single row is sure enough to be flagged, which does not mean that none is wrong."
    count = "One row is" if flagged == 1 else f"{flagged:,} rows are"
    return f"{count} flagged as likely wrong, and others can be wrong too."


def class_table(found: NoiseEstimate, *, contamination_first: bool = False) -> pd.DataFrame:
    """The per-class figures, as text."""

    def cells(values: np.ndarray, intervals: np.ndarray, measured: np.ndarray) -> list[str]:
        return [
            f"{percent(value) if is_known else 'unknown'} ({span(interval)})"
            for value, interval, is_known in zip(values, intervals, measured, strict=True)
        ]

    part = " (random part)" if found._random_part_only else ""
    condition = " (if all random)" if found._random_part_only else ""
    if found._rests_on_votes:
        part = condition = " (by the votes)"
    flip_rates = {f"flip rate{part}": cells(found.flip_rates, found.flip_rates_interval, found.measured)}
    contamination = {
        f"contamination{part}": cells(found.contamination, found.contamination_interval, found._contamination_measured)
    }
    columns = {"rows": [f"{count:,}" for count in found.label_counts]}
    columns |= contamination | flip_rates if contamination_first else flip_rates | contamination
    columns[f"true share{condition}"] = cells(found.true_prior, found.true_prior_interval, found.measured)
    return pd.DataFrame(columns, index=pd.Index(found.classes, name="class"))


def summary_of(found: NoiseEstimate) -> Summary:
    """The first note is the footing. An estimate that still has its rows, and no answers, also says where to look."""
    notes = [footing(found)]
    if found._beliefs is None and not isinstance(found._rows, AbsentRows):
        notes.append(review_advice(found, "with the highest suspicion"))
    notes += detected_notes(found)
    notes += twin_notes(found)
    return Summary(headline=headline(found), tables=[class_table(found)], notes=notes, warnings=found.warnings)


def samples_headline(found: NoiseEstimate) -> str:
    """With one file for each class, contamination leads, since the other figures depend on the files' sizes."""
    if found.trusted.any() or not found._has_figures:
        return headline(found)
    if found._random_part_only:
        return f"The files' contamination is unknown without a spot check. {_floor(found, _least_contamination(found))}"
    worst = np.argsort(-found.contamination, kind="stable")[:_MOST_SAMPLES_NAMED].tolist()
    shares = [_contamination_of(found, k) for k in worst]
    which = " in the worst files" if len(found.classes) > len(shares) else ""
    return (
        f"Contamination{which}, at {100 * found.confidence:g}% confidence: rows of another class make up "
        f"{', '.join(shares[:-1])} and {shares[-1]}. Unlike flip rates, it is unaffected by the files' sizes."
    )


def _least_contamination(found: NoiseEstimate) -> str | None:
    lows = found.contamination_interval[:, 0]
    worst = np.argsort(-lows, kind="stable")[:_MOST_SAMPLES_NAMED]
    shares = [f"{percent(lows[k])} of {listed([found.classes[k]])}" for k in worst if lows[k] > 0]
    return f"make up at least {' and '.join(shares)}" if shares else None


def _contamination_of(found: NoiseEstimate, k: int) -> str:
    name = listed([found.classes[k]])
    interval = found.contamination_interval[k]
    if not found._contamination_measured[k] or (found.check is None and interval[0] == 0):  # it may all be overlap
        return f"anything from {span(interval)} of {name}"
    return f"{percent(found.contamination[k])} of {name} ({span(interval)})"
