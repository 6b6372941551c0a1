"""What a model's statement rests on, in words."""

from dataclasses import dataclass
from typing import Self

from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.estimate_wording import assumptions
from demur.noise.noise_model import NoiseModel

# Each reads on from "assumes that".
LABELS_ARE_RIGHT = "the given labels are all right"
RATES_ARE_RIGHT = "the stated flip rates are right and constant within each class"
CHECK_IS_RIGHT = "the checked labels are right. It assumes nothing about how mistakes arise"
CHECKED_RATES_HOLD = "mistakes strike at constant rates within each class, which are those of the spot check"

_RANDOM_PART = (
    "Corrected only for the random part of the label mistakes, so the truth may be well off in either direction."
)


@dataclass(frozen=True, kw_only=True)
class Footing:
    """What a model takes its labels' mistakes to be."""

    assumption: str
    random_part_only: bool = False  # nobody has checked, or declared, that random mistakes are all there are

    @classmethod
    def of(cls, noise: NoiseEstimate | NoiseModel | None, *, row_by_row: bool = False) -> Self:
        """`row_by_row` says that the model learned from a spot check's answers, and not only from its rates."""
        if noise is None:
            return cls(assumption=LABELS_ARE_RIGHT)
        if isinstance(noise, NoiseModel):
            return cls(assumption=RATES_ARE_RIGHT)
        if noise.check is not None:
            return cls(assumption=CHECK_IS_RIGHT if row_by_row else CHECKED_RATES_HOLD)
        return cls(assumption=assumptions(findings_of(noise)), random_part_only=findings_of(noise).random_part_only)

    @property
    def true(self) -> str:
        """The word for an error or a cost that is corrected for the mistakes."""
        return "corrected" if self.random_part_only else "true"

    def leading(self, statement: str) -> str:
        """The statement, after the caveat that it needs."""
        return f"{_RANDOM_PART} {statement}" if self.random_part_only else statement

    def aiming(self, aim: str) -> str:
        """The whole statement of a rule that promises no bound. `aim` is its first sentence."""
        return self.leading(f"{aim} This assumes that {self.assumption}.")

    def least_cost(self, *, reject_cost: float | None, has_costs: bool) -> str:
        """The statement of a model that aims at the least expected cost."""
        if reject_cost is not None:
            return self.aiming(f"Aims at the least {self.true} cost, where abstaining costs {reject_cost:g}.")
        return self.aiming(f"Aims at the least {self.true} {'cost' if has_costs else 'error'}.")
