"""Simulated data, for which the true labels are known."""

from demur.datasets.pulses import SimulatedPulses, simulate_pulses

__all__ = ["SimulatedPulses", "simulate_pulses"]
