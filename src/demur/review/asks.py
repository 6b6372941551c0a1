"""The log of what a review has asked."""

from typing import Literal, NamedTuple

from demur.noise.check.plan import SampledRows

GONE = -1  # the position of a row that a later version of the table lacks

Purpose = Literal["measure", "fix", "plan", "known"]
PURPOSES: tuple[Purpose, ...] = ("measure", "fix", "plan", "known")


class Ask(NamedTuple):
    """One entry of the log, whose order is that of the list which holds it.

    The purpose is one of:

    - "measure": drawn at random from the rows that no earlier entry names, with this `probability`.
    - "fix": picked because its label is in doubt.
    - "plan": a row of a `CheckPlan`, with `probability` its chance of being in the plan. See `asks_of_plan`.
    - "known": not a question. The row had an answer already, so the draws after this entry left it out.
    """

    position: int
    purpose: Purpose
    probability: float = 1.0
    version: int = 0  # of the table, when the entry was made

    @property
    def is_random(self) -> bool:
        """Whether the answer measures. The checker should then see neither the given label nor demur's guess."""
        return self.purpose in ("measure", "plan")


def asks_of_plan(plan: SampledRows, *, version: int = 0) -> list[Ask]:
    """A plan's rows, in its order. Extending it changes every probability, so make these anew and do not store them."""
    return [
        Ask(position=position, purpose="plan", probability=probability, version=version)
        for position, probability in zip(plan.rows.tolist(), plan.probabilities.tolist(), strict=True)
    ]
