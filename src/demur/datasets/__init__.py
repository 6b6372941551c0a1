"""Simulated data, for which the true labels are known."""

from demur.datasets.gaussian_classes import make_noisy_classification
from demur.datasets.pulses import SimulatedPulses, simulate_pulses
from demur.datasets.tickets import make_tickets
from demur.datasets.verdicts import make_verdicts

__all__ = ["SimulatedPulses", "make_noisy_classification", "make_tickets", "make_verdicts", "simulate_pulses"]
