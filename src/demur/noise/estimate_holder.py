"""How `noise=` takes a review or combined votes, which the layers below them may not import."""

from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np

from demur._core.errors import Argument, InputError
from demur._core.votes import as_votes, is_indicator, is_votes, table_of
from demur.noise.estimate import NoiseEstimate

Other = TypeVar("Other")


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
    if not found._panel.table.same_votes(table_of(as_votes(y))):
        raise InputError(
            "These votes are not those that ",
            Argument("noise"),
            " was made from, or the items are in another order. Combine or audit these ones.",
        )
    given = found._rows.column(lambda block: block.given)
    return found.classes[given] if (given >= 0).all() else np.array([*found.classes.tolist(), None], object)[given]
