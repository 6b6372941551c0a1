"""How `noise=` takes a review, which the layers below it may not import."""

from typing import Protocol, TypeVar, runtime_checkable

from demur.noise.estimate import NoiseEstimate

Other = TypeVar("Other")


@runtime_checkable
class EstimateHolder(Protocol):
    """Whatever stands for an estimate that may yet change."""

    def _as_estimate(self) -> NoiseEstimate: ...


def unwrapped(noise: EstimateHolder | Other) -> NoiseEstimate | Other:
    """A holder's estimate as it is now, and anything else as it is."""
    return noise._as_estimate() if isinstance(noise, EstimateHolder) else noise
