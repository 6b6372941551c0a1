"""What a page says about several tags a row: each tag's rates, the most suspect rows, and a model's measures."""

import numpy as np

from demur._core.interval import Interval
from demur._core.tags import NO_TAGS
from demur.metrics.tags import TagEvaluation
from demur.noise.tags import TagEstimate
from demur.report.pages.page import MOST_CLASSES_UNFOLDED, Bar, Line, Table, sure_if

_COLUMNS = (
    ("Missed", "Of the rows that truly have this tag, the share that were not given it"),
    ("Added wrongly", "Of the rows that were given this tag, the share that should not have it"),
    ("True share", "Of all rows, the share that truly have it"),
)
_MEASURES = {
    "accuracy": ("Accuracy", "The share of rows in which every tag is right"),
    "precision": ("Precision", "Of the tags that the model gives, the share that are right"),
    "recall": ("Recall", "Of the true tags, the share that it finds"),
    "f1": ("F1", "Precision and recall in one figure"),
    "macro_f1": ("Macro F1", "The mean F1, with each tag counting equally"),
    "answered": ("Answered", "The share of rows that got an answer"),
}


def tag_measures_table(judged: TagEvaluation) -> Table:
    lines = [Line(_MEASURES[name][0], [measure], _MEASURES[name][1]) for name, measure in judged.measures.items()]
    heading = "Corrected" if judged.corrected else "On the given tags"
    return Table(heading="Measure", columns=[(heading, "")], lines=lines, corrected=judged.corrected)


def worst_tags(found: TagEstimate) -> np.ndarray:
    """The tags by the number of rows that they are wrong in, the highest first, and then by their own rows."""
    missed = found.missed * found.true_prior * len(found.given)
    return np.lexsort((-found.label_counts, -np.nan_to_num(missed + found.added * found.label_counts)))


def rates_table(found: TagEstimate) -> Table:
    order = worst_tags(found) if len(found.classes) > MOST_CLASSES_UNFOLDED else range(len(found.classes))
    figures = [
        (found.missed, found.missed_interval),
        (found.added, found.added_interval),
        (found.true_prior, found.true_prior_interval),
    ]
    lines = [
        Line(
            found.classes[k],
            [Interval.of(values[k], ends[k]) for values, ends in figures],
            f"given to {found.label_counts[k]:,} rows",
        )
        for k in order
    ]
    columns = _COLUMNS
    if is_random_part(found):  # the true share would pass for the whole truth
        columns = [(f"{name}, random part", meaning) for name, meaning in _COLUMNS[:2]]  # type: ignore[assignment]
        lines = [line._replace(figures=line.figures[:2]) for line in lines]
    return Table(heading="Tag", columns=columns, lines=lines, shared_scale=2, subject="tags")


def is_random_part(found: TagEstimate) -> bool:
    """Whether the figures leave out the mistakes that follow a pattern."""
    return found.check is None and not found.random_mistakes


def tag_gauge(found: TagEstimate) -> list[Bar]:
    """It has no bar where a short one would pass for a sign that the tags are right."""
    if found.check is None and not (found.random_mistakes and found.measured.all()):
        return []
    return [Bar("Rows with a wrong tag", Interval.of(found.wrong_share, found.wrong_share_interval))]


def tag_sureness(found: TagEstimate) -> str:
    if found.check is not None:
        return sure_if("the checkers share few mistakes", found.confidence)
    if found.random_mistakes:
        return f"{sure_if('mistakes strike at random', found.confidence)} Nobody has checked that."
    return (
        "Only as a floor. Mistakes made by people, rules or models are mostly not random, so the truth usually lies "
        "above the ranges on this page."
    )


def doubted_rows(found: TagEstimate, most: int) -> list[tuple[int, str, str | None]]:
    """The most suspect that nobody has checked, flagged ones first: each position, its tags, and any likely change."""
    order = np.lexsort((-found.suspicion, ~found.flagged))
    rows = order[~np.isin(order, list(found._looks.standing))][:most]
    given = found.given.values[rows]
    is_believed = found.flagged[rows, None] | bool(found._looks.answers)
    likely = np.where(is_believed, found.probabilities[rows], found.scores[rows]) > 0.5

    def text(tags: np.ndarray) -> str:
        return ", ".join(map(str, found.classes[tags])) or NO_TAGS

    def change(old: np.ndarray, new: np.ndarray) -> str | None:
        parts = {"also": new & ~old, "not": old & ~new}
        return "; ".join(f"{word} {text(tags)}" for word, tags in parts.items() if tags.any()) or None

    return [(row, text(old), change(old, new)) for row, old, new in zip(rows.tolist(), given, likely, strict=True)]
