"""An estimate with further classes, which no given label has. The labels alone say nothing of those; answers may."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.cells.spellings import fold
from demur._core.errors import InputError, quoted
from demur._core.labels import in_order, per_row
from demur._core.limits import MAX_CLASSES
from demur._core.rows import Block
from demur.noise.annotators import Panel
from demur.noise.calibration import Calibration, as_logits
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import Rates
from demur.noise.rates.evidence import ClassRate, RateEvidence, ScoreBins
from demur.survey.looks import Looks

_RULED_OUT = -100.0  # as a logit
_SOFTNESS = 1.0  # any above 0 will do for a class that is ruled out
_UNKNOWN_RATE = ClassRate(
    levels=np.array([0, 0.5, 0.75, 1]),
    quantiles=np.array([0.0, 0, 1, 1]),
    upper=1.0,
    cautious=0.0,
    measured=False,
    overlaps=False,
    anchor_share=0.0,
)


@dataclass(frozen=True, eq=False)
class Widening:
    """Classes stay sorted, so the old ones' codes move."""

    classes: np.ndarray
    places: np.ndarray  # of the old classes among those

    @classmethod
    def of(cls, old: np.ndarray, names: Iterable[Any]) -> Self:
        """Any of the names may be a class already."""
        known = old.tolist()
        new = [name for name in dict.fromkeys(per_row("classes", names).tolist()) if name not in known]
        taken = {fold(str(name)): name for name in ["?", "other", *known]}
        for name in new:
            if pd.isna(name) or not str(name).strip():
                raise InputError("A class needs a name, and this one is empty.")
            if (same := taken.setdefault(fold(str(name)), name)) is not name:
                raise InputError(f"{quoted(name)} cannot be a new class, since {quoted(same)} is an answer already.")
        if len(known) + len(new) > MAX_CLASSES:
            raise InputError(f"{len(known) + len(new):,} classes are past the limit of {MAX_CLASSES:,}.")
        classes = in_order(np.array([*known, *new], dtype=object)) if new else old
        return cls(classes, pd.Index(classes).get_indexer(old))

    @property
    def is_new(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self.classes)), self.places)

    def codes(self, old: np.ndarray) -> np.ndarray:
        """A negative code stays, and that for none of the classes is still one past the last."""
        moved = np.append(self.places, len(self.classes))
        return np.where(old >= 0, moved[np.maximum(old, 0)], old).astype(old.dtype)

    def padded(self, old: np.ndarray, fill: Any = 0, *, axis: int = 0) -> np.ndarray:
        """With `fill` for each new class on that axis."""
        by_class = np.moveaxis(old, axis, 0)
        new = np.full((len(self.classes), *by_class.shape[1:]), fill, dtype=old.dtype)
        new[self.places] = by_class
        return np.ascontiguousarray(np.moveaxis(new, 0, axis))

    def square(self, old: np.ndarray) -> np.ndarray:
        """With zeros on the last two axes."""
        return self.padded(self.padded(old, axis=-1), axis=-2)

    def block(self, old: Block) -> Block:
        return replace(old, given=self.codes(old.given), scores=self.padded(old.scores, axis=1))

    def looks(self, old: Looks) -> Looks:
        codes = self.codes(np.array([answer.code for answer in old.answers], dtype=int)).tolist()
        return Looks(old.asks, tuple(one._replace(code=code) for one, code in zip(old.answers, codes, strict=True)))

    def calibration(self, old: Calibration) -> Calibration:
        """It gives the old classes the same probabilities. See `Calibration.never_given`."""
        stack = old.stack
        bias = np.append(0, stack.bias) if len(stack.bias) == 1 else stack.bias
        flips = self.padded(self.padded(stack.flip_matrix, 1 / len(self.places)), axis=1)
        return replace(
            old,
            inverse=self.square(old.inverse),
            softness=self.padded(old.softness, _SOFTNESS),
            stack=replace(stack, bias=as_logits(self.padded(bias, _RULED_OUT)), flip_matrix=flips),
        )

    def estimate(self, found: NoiseEstimate) -> NoiseEstimate:
        """It keeps its looks. What those show is for `Progress` to work out anew."""
        if not self.is_new.any():
            return found
        if not isinstance(found._rows, Block):
            raise InputError("A class can be added only to an audit whose rows are in memory.")
        return replace(
            found,
            classes=self.classes,
            label_counts=self.padded(found.label_counts),
            trusted=self.padded(found.trusted),
            check=None,
            _rows=self.block(found._rows),
            _bins=ScoreBins(self.padded(found._bins.floors, -np.inf)),
            _evidence=self._evidence(found._evidence, found.trusted),
            _labels_alone=self._rates(found._labels_alone),
            _calibration=self.calibration(found._calibration),
            _cautious=self.calibration(found._cautious),
            _score_unmixing=None if found._score_unmixing is None else self.square(found._score_unmixing),
            _panel=None if found._panel is None else self._panel(found._panel),
            _looks=self.looks(found._looks),
            _beliefs=None,
        )

    def _evidence(self, old: RateEvidence, trusted: np.ndarray) -> RateEvidence:
        by_class = dict(zip(self.places.tolist(), old.by_class, strict=True))
        may_hide = np.outer(self.is_new, self.padded(~trusted))
        return RateEvidence(
            by_class=tuple(by_class.get(k, _UNKNOWN_RATE) for k in range(len(self.classes))),
            wrong_rows=self.square(old.wrong_rows) + may_hide,
            labelled=self.padded(old.labelled),
            allowed=self.square(old.allowed) | may_hide | np.diag(self.is_new),
            borrowed_rates=None if old.borrowed_rates is None else self.padded(old.borrowed_rates),
        )

    def _rates(self, old: Rates) -> Rates:
        return replace(
            old,
            joint=self.square(old.joint),
            flip_rates_interval=self.padded(old.flip_rates_interval, [0, 1]),
            flip_rates_upper=self.padded(old.flip_rates_upper, 1),
            contamination_interval=self.padded(old.contamination_interval, [0, 1]),
            true_prior_interval=self.padded(old.true_prior_interval, [0, 1]),
        )

    def _panel(self, old: Panel) -> Panel:
        """An annotator is taken to vote on a new class's items at random."""
        flips = self.padded(self.padded(old.flip_matrices, 1 / len(self.places), axis=1), axis=2)
        table = replace(old.table, label=self.codes(old.table.label), classes=self.classes)
        return replace(old, table=table, flip_matrices=flips)


def with_classes(found: NoiseEstimate, names: Iterable[Any]) -> NoiseEstimate:
    """See `Widening.estimate`."""
    return Widening.of(found.classes, names).estimate(found)
