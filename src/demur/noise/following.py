"""How `noise=` meets a table: an estimate's answers follow its rows, whether those are sorted, fewer or more.

A row is known by its ID or its cells. Where there is neither, as for a bare array of labels, it is known by its pandas
index or else its position, and then every label must bear that out. Labels that were mended since the audit are
refused, since their mistakes would be corrected a second time.
"""

import zlib
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from demur._core.errors import Argument, InputError
from demur._core.labels import MISSING, codes_among
from demur._core.row_keys import GONE, index_hashes, paired, shares_most_rows
from demur._core.rows import Block, first_alike
from demur._core.votes import as_votes, is_indicator, is_votes, table_of
from demur.noise.estimate import Fit, NoiseEstimate
from demur.survey.beliefs import RowPosteriors

_SIGNIFICANCE = 1e-5  # low, because such labels are refused
_LEAST_SUSPECT = 0.75  # of the rows that were left out, for that to have been the reason
# Labels that differ from the audited ones in their places are an edit of those if most of the changes are where the
# scores disputed the label, or if there are far fewer changes than another table would show.
_LEAST_DISPUTED = 0.8
_FEW_CHANGES = 0.1
# Labels that are sorted, or that cycle through the classes, agree with those of any other such table. They pack into
# fewer bytes than this.
_LABELS_PACKED = 2_000
_LEAST_BYTES = 50
_LEAST_BYTES_PER_CLASS = 5

Other = TypeVar("Other")


class LabelChanges(NamedTuple):
    """Counts of rows, which add up over blocks."""

    changed: int
    disputed: int  # of those, the rows whose old label was not the scores' first choice
    by_chance: int  # the rows whose old label differs from the next row's, as another table's might


def on_table(found: NoiseEstimate, X: Any, y: Any, ids: Any = None) -> NoiseEstimate:
    """The estimate as it bears on this table, whose features may be None.

    If the table shares most of its rows, the result has the table's own, in its order, each with its answer. Rows that
    are new have not been checked, and widen every interval by their whole weight. The rates stay those of the audit.
    """
    if found._fit is not None:
        return found
    if not isinstance(found._rows, Block):
        return for_other_rows(found)
    labels = codes_among("y", y, found.classes)
    old = found._rows
    moved = None if X is None and ids is None else found._match(X, ids, (old.given, labels))
    if moved is None or not shares_most_rows(moved, len(labels)):
        places = next((one.index for one in (y, X) if isinstance(one, pd.Series | pd.DataFrame)), None)
        is_refuted = moved is not None and ids is not None  # without IDs, the features may only have been transformed
        moved = None if is_refuted else _by_place(found, old, labels, places, only_if_telling=moved is not None)
    if moved is None:
        refuse_edits_by_labels(found, labels)
        return for_other_rows(found)

    is_kept = moved != GONE
    if not is_kept.all():
        refuse_dropped_suspects(found.flagged, ~is_kept)
    _refuse_changes(label_changes(old, np.where(is_kept, labels[moved], MISSING)).changed)
    if not _keeps_some_draws(found, is_kept):
        return for_other_rows(found)
    if not np.array_equal(moved, old.position) or not np.array_equal(labels, old.given):
        found = _moved(found, old, moved, labels)
    return replace(found, _fit=Fit(same_rows=True))


def for_other_rows(found: NoiseEstimate) -> NoiseEstimate:
    """The estimate where it can only lend its rates. Refused if its own check has refuted constant rates."""
    if found.check is not None and not found.check.agrees:
        raise InputError(
            "These are not known to be the checked rows, and the check found that mistakes do not follow constant "
            "rates, so it says nothing of other rows. If they are the same rows, keep their IDs or their features as "
            "they were audited. If not, audit these rows and check a sample, or leave out ",
            Argument("noise"),
            ".",
        )
    return replace(found, _fit=Fit(same_rows=False))


def refuse_edits_by_labels(found: NoiseEstimate, labels: np.ndarray) -> None:
    """For rows that cannot be told apart: refuse what looks like the audited labels, edited or without the flagged."""
    rows = found._rows
    changes = label_changes(rows, labels) if isinstance(rows, Block) and len(labels) == len(rows) else None
    refuse_edits_by_counts(found, np.bincount(labels[labels >= 0], minlength=len(found.classes)), changes)


def label_changes(old: Block, labels: np.ndarray) -> LabelChanges:
    """Compare audited rows with the labels that now stand in their places."""
    is_changed = (old.given != labels) & (old.given >= 0) & (labels >= 0)
    return LabelChanges(
        changed=int(is_changed.sum()),
        disputed=int(np.count_nonzero(old.scores[is_changed].argmax(axis=1) != old.given[is_changed])),
        by_chance=int(np.count_nonzero(np.diff(old.given))),
    )


def refuse_edits_by_counts(found: NoiseEstimate, counts: np.ndarray, changes: LabelChanges | None) -> None:
    """The same, from the count of each label. `changes` is None if the two tables differ in length."""
    if changes is not None and changes.changed:
        # Two sorted tables differ in only a few places, which may all be disputed by chance.
        is_beyond_chance = bdtrc(changes.disputed - 1, changes.changed, found.disagreement) < _SIGNIFICANCE
        is_mended = is_beyond_chance and changes.disputed > _LEAST_DISPUTED * changes.changed
        if is_mended or changes.changed < _FEW_CHANGES * changes.by_chance:
            _refuse_changes(changes.changed)
    elif counts.sum() < found.label_counts.sum():
        flagged = found._rows.total(lambda block: np.bincount(block.given[found._flags(block)], minlength=len(counts)))
        if np.array_equal(found.label_counts - flagged, counts):
            raise mended(f"{flagged.sum():,} suspect rows have been dropped")


def _refuse_changes(changed: int) -> None:
    if changed:
        raise mended(f"The label has changed in {changed:,} of the rows")


def mended(how: str) -> InputError:
    return InputError(
        f"{how} since the audit, so mistakes that are gone would be corrected for a second time. Give the labels as "
        "they were audited, or audit the present ones."
    )


def _by_place(
    found: NoiseEstimate, old: Block, labels: np.ndarray, index: pd.Index | None, *, only_if_telling: bool
) -> np.ndarray | None:
    candidates = [np.where(old.position < len(labels), old.position, GONE)]
    if index is not None and index.is_unique:
        audited = None if found._keys is None else found._keys.index
        candidates.insert(0, paired(index_hashes(old.position) if audited is None else audited, index_hashes(index)))
    for moved in candidates:
        is_kept = moved != GONE
        if shares_most_rows(moved, len(labels)) and np.array_equal(old.given[is_kept], labels[moved[is_kept]]):
            is_whole = is_kept.all() and len(labels) == len(old) and not only_if_telling
            is_named = not np.array_equal(moved[is_kept], old.position[is_kept]) and not only_if_telling
            if is_whole or is_named or _is_telling(old.given[is_kept]):
                return moved
    return None


def _is_telling(labels: np.ndarray) -> bool:
    """Whether another table could hardly have these labels in these places."""
    first = labels[:_LABELS_PACKED].astype(np.int16)
    return len(zlib.compress(first.tobytes())) > _LEAST_BYTES + _LEAST_BYTES_PER_CLASS * len(np.unique(first))


def refuse_dropped_suspects(suspects: np.ndarray, is_dropped: np.ndarray) -> None:
    """Leaving out rows at random, as a split does, keeps the figures true. Leaving out the suspect ones does not."""
    dropped = int(np.count_nonzero(suspects & is_dropped))
    is_mostly_suspects = dropped > _LEAST_SUSPECT * is_dropped.sum()  # and not a segment that has more of them
    if is_mostly_suspects and bdtrc(dropped - 1, int(is_dropped.sum()), suspects.mean()) <= _SIGNIFICANCE:
        raise mended(f"{dropped:,} suspect rows have been dropped")


def _keeps_some_draws(found: NoiseEstimate, is_kept: np.ndarray) -> bool:
    survey = found._survey
    return survey is None or bool((survey.sample.design_weights[is_kept[survey.checked.position]] >= 1).any())


def _moved(found: NoiseEstimate, old: Block, moved: np.ndarray, labels: np.ndarray) -> NoiseEstimate:
    origin = np.full(len(labels), GONE)
    origin[moved[moved != GONE]] = np.flatnonzero(moved != GONE)
    is_new = origin == GONE
    rows = replace(old[origin], position=np.arange(len(labels)), given=labels.astype(old.given.dtype))
    rows.scores[is_new] = found.given_prior
    rows.weight[is_new] = 1
    if "cluster" in rows.extra:
        rows.extra["cluster"][is_new] = old.extra["cluster"].max() + 1 + np.arange(is_new.sum())
    if "item" in rows.extra:
        rows = rows.attach(item=first_alike(np.where(is_new, len(old) + rows.position, rows.extra["item"])))
    if "outlier_score" in rows.extra:
        rows.extra["outlier_score"][is_new] = np.nan
    result = replace(found, _rows=rows, _looks=found._looks.moved(moved), _keys=None, _features=None, _panel=None)
    if found._beliefs is None:
        return result

    # Of a new row, only its label is known.
    by_label = np.vstack([found.contamination_matrix, found.true_prior])
    by_label = np.column_stack([by_label, (1 - by_label.sum(axis=1)).clip(0, 1)])
    posterior = old.column(found._beliefs.model.posterior_given_label)[origin]
    posterior[is_new] = by_label[labels[is_new]]
    answers = np.where(is_new, MISSING, found._beliefs.answers_of(old)[origin])
    answered = np.flatnonzero(answers != MISSING)
    index = np.searchsorted(found._beliefs.positions, origin[answered])
    beliefs = replace(
        found._beliefs,
        positions=answered,
        answers=answers[answered],
        posteriors=found._beliefs.posteriors[index],
        is_overruled=found._beliefs.is_overruled[index],
        model=RowPosteriors(posterior),
    )
    if found.check is None:
        return replace(result, _beliefs=beliefs)

    survey = found.check._survey
    places = moved[survey.checked.position]
    is_there = (places != GONE) & (labels[places] >= 0)
    order = np.flatnonzero(is_there)[np.argsort(places[is_there])]
    unreached = np.where(is_new | (old.given[origin] < 0), answers == MISSING, survey.unreached(old)[origin])
    survey = replace(
        survey.among(order),
        checked=rows[places[order]],
        beliefs=beliefs,
        unreached_positions=np.flatnonzero(unreached),
        unreached_shares=unreached[unreached > 0].astype(float),
    )
    check = replace(found.check, _survey=survey, _residual_weights=found.check._residual_weights[order])
    return replace(result, _beliefs=beliefs, check=check)


@runtime_checkable
class EstimateHolder(Protocol):
    """Whatever stands for an estimate that may yet change."""

    def _as_estimate(self) -> NoiseEstimate: ...


def unwrapped(noise: EstimateHolder | Other) -> NoiseEstimate | Other:
    """A holder's estimate as it is now, and anything else as it is."""
    return noise._as_estimate() if isinstance(noise, EstimateHolder) else noise


def combined_labels(y: Any, noise: object) -> Any:
    """In place of votes, the labels that this estimate made of them, with None where there is no vote."""
    if not is_votes(y):
        return y
    found = noise if isinstance(noise, NoiseEstimate) else None
    if found is None or found._panel is None or not found._has_votes:
        if is_indicator(y):  # it is refused later, as several labels for each row
            return y
        raise InputError(
            "Votes need to be combined before they can serve as labels. Pass ",
            Argument("noise"),
            " the result of combining or reviewing these votes.",
        )
    if not found._panel.table.same_votes(table_of(as_votes(y, found.classes))):
        raise InputError(
            "These votes are not those that ",
            Argument("noise"),
            " was made from, or the items are in another order. Combine or audit these ones.",
        )
    given = found._rows.column(lambda block: block.given)
    return found.classes[given] if (given >= 0).all() else np.array([*found.classes.tolist(), None], object)[given]
