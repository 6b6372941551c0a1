"""What an estimate says of each row in a block: its chance of being wrong, its flag, and the label to put there."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from demur._core.rows import Block
from demur.noise.detected import detected_columns
from demur.survey.beliefs import ALWAYS, relabelled

if TYPE_CHECKING:
    from demur.noise.estimate import NoiseEstimate

_MORE_LIKELY_THAN_NOT = 0.5
_ALL_BUT_SURE = 0.9
_NO_CLASS = -1  # as a suggestion; it is also the code of a missing label


def rows_frame(found: NoiseEstimate, block: Block) -> pd.DataFrame:
    names = pd.Index(found.classes)
    chance = _chance(found, block)
    flagged = flags(found, block, chance)
    columns = {
        "given_label": pd.Categorical.from_codes(block.given, names),
        "suggested_label": pd.Categorical.from_codes(suggestions(found, block, flagged), names),
        "wrong_probability": wrong_chance(found, block, chance),
        "flagged": flagged,
        "suspicion": suspicion(found, block, chance),
    }
    return pd.DataFrame(columns | detected_columns(found, block), index=pd.Index(block.position, name="position"))


def _chance(found: NoiseEstimate, block: Block) -> np.ndarray:
    """That each label is wrong, by the posterior. It is slow, so what follows from it may be handed it."""
    return _against_label(_posterior(found, block), block)


def suspicion(found: NoiseEstimate, block: Block, chance: np.ndarray | None = None) -> np.ndarray:
    chance = _chance(found, block) if chance is None else chance
    if found._beliefs is None:
        chance = found._suspicion_weight * chance + (1 - found._suspicion_weight) * _score_doubt(found, block)
    return np.nan_to_num(chance)


def _score_doubt(found: NoiseEstimate, block: Block) -> np.ndarray:
    """How far the scorer alone is from believing in each row's label.

    Its scores of the true class rank better than those of the given label. In the latter, a label that is often
    given by mistake never scores low, however sure the scorer is that it is wrong.
    """
    scores = block.scores if found._score_unmixing is None else (block.scores @ found._score_unmixing).clip(0, 1)
    return np.where(found.trusted[block.given], 0, _against_label(scores, block))


def _posterior(found: NoiseEstimate, block: Block) -> np.ndarray:
    """P(true class | x, given label). Once rows have answers, one more column is for none of the classes."""
    return (
        found._calibration.posterior_given_label(block) if found._beliefs is None else found._beliefs.posterior(block)
    )


def wrong_chance(found: NoiseEstimate, block: Block, chance: np.ndarray | None = None) -> np.ndarray:
    """Where classes overlap, it is as likely that the rates are overlap as that they are noise."""
    chance = _chance(found, block) if chance is None else chance
    if found._weighs_overlap and found._classes_overlap and found._beliefs is None:
        return (chance + _cautious_chance(found, block)) / 2
    return chance


def _cautious_chance(found: NoiseEstimate, block: Block) -> np.ndarray:
    return _against_label(found._cautious.posterior_given_label(block), block)


def flags(found: NoiseEstimate, block: Block, chance: np.ndarray | None = None) -> np.ndarray:
    if chance is None:
        is_by_scores = found._beliefs is None and not found._has_votes
        rows = found._calibration.may_doubt(block) if is_by_scores else slice(None)
        chance = np.zeros(len(block))
        chance[rows] = _chance(found, block[rows])
    if found.check is not None:
        return chance > found.check._flag_above
    flagged = chance > _MORE_LIKELY_THAN_NOT
    if found._cautious is not found._calibration or found._beliefs is not None:
        flagged[flagged] = _cautious_chance(found, block[flagged]) > _MORE_LIKELY_THAN_NOT
    if found._weighs_overlap and not found._classes_overlap:
        flagged |= chance > _ALL_BUT_SURE
    if found._beliefs is not None:
        flagged |= (found._beliefs.outcomes(block) != block.given) & (block.given >= 0)
    return flagged


def suggestions(found: NoiseEstimate, block: Block, flagged: np.ndarray) -> np.ndarray:
    # A combined label is the likeliest class already, even where it is more likely wrong than right.
    is_combined = found._has_votes and found._beliefs is None
    change = (flagged & (not is_combined)) | (block.given < 0)
    rows = block[change]
    best = (
        relabelled(rows, _posterior(found, rows), ALWAYS) if found._beliefs is None else found._beliefs.outcomes(rows)
    )
    codes = block.given.copy()
    codes[change] = np.where(best == len(found.classes), _NO_CLASS, best)
    return codes


def _against_label(probabilities: np.ndarray, block: Block) -> np.ndarray:
    """One minus the probability of each row's given label; NaN where it has none."""
    return np.where(block.given >= 0, 1 - probabilities[np.arange(len(block)), block.given].astype(float), np.nan)
