"""Simulated data, for which the true labels are known."""

from demur.datasets.gaussian_classes import make_noisy_classification
from demur.datasets.pulses import SimulatedPulses, simulate_pulses
from demur.datasets.tickets import make_tickets

__all__ = ["SimulatedPulses", "make_noisy_classification", "make_tickets", "simulate_pulses"]
