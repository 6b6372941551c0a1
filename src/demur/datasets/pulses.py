"""A simulated time-of-flight measurement: a fission source, and an organic scintillator one metre away.

The constants are round figures of the right size for californium-252 and a liquid scintillator. They are fitted to no
real detector. Times are in ns, particle energies in MeV, and light in MeVee: the electron energy that gives as much.
"""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from demur._core.errors import InputError
from demur._core.sampling import as_seed

_MOST_PULSES = 10_000_000
_CHUNK = 20_000

_FISSION_TEMPERATURE, _MEAN_GAMMA_ENERGY, _ELECTRON_MASS, _NEUTRON_MASS = 1.42, 0.9, 0.511, 939.6
_LEAST_LIGHT = 0.03
_GAMMA_FLIGHT, _TIMING_SPREAD = 3.336, 1.0
_GATE = (-40.0, 160.0)  # accidental coincidences are uniform over it
# The neutron window takes in nearly every neutron that can give the least light, so it does not select by energy.
_GAMMA_WINDOW, _NEUTRON_WINDOW = (-5.0, 15.0), (18.0, 125.0)

_SAMPLES, _STEP, _ONSET = 64, 4.0, 8.0
_DECAY_TIMES = np.array([3.5, 35.0, 270.0])
_GAMMA_SHARES, _NEUTRON_SHARES = np.array([0.80, 0.13, 0.07]), np.array([0.62, 0.23, 0.15])
_GAIN_SPREAD = 0.35  # of one photoelectron's charge
_RESPONSE = (0.6, 0.3, 0.1)  # how the photomultiplier spreads that charge over samples
_TAIL_START = 7  # the sample that begins 20 ns after the onset


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedPulses:
    """Simulated pulses, each with the label that an experiment gives it and the truth that no experiment has.

    Attributes
    ----------
    waveforms : (pulses, 64) the charge in each 4 ns sample, in MeVee.
    window : the given label, "gamma" or "neutron", from the time of flight.
    particle : the true label.
    time_of_flight : in ns after the start signal.
    accidental : true where the pulse has nothing to do with the fission that gave the start signal.
    """

    waveforms: np.ndarray
    window: np.ndarray
    particle: np.ndarray
    time_of_flight: np.ndarray
    accidental: np.ndarray

    @property
    def features(self) -> pd.DataFrame:
        """The two figures of charge comparison: the whole charge as `energy`, and the `tail_share` of it."""
        energy = self.waveforms.sum(axis=1)
        return pd.DataFrame({"energy": energy, "tail_share": self.waveforms[:, _TAIL_START:].sum(axis=1) / energy})

    def __repr__(self) -> str:
        return f"{len(self.window):,} simulated pulses, {np.mean(self.window != self.particle):.1%} in the wrong window"


def simulate_pulses(
    n_pulses: int = 10_000,
    *,
    neutron_share: float = 0.4,
    accidental_share: float = 0.5,
    light_yield: float = 1_000,
    electronic_noise: float = 0.25,
    random_state: Any = None,
) -> SimulatedPulses:
    """Simulate neutron and gamma-ray pulses, labelled by time-of-flight windows that accidentals contaminate.

    Args:
        n_pulses: The number of pulses, in the two windows together.
        neutron_share: The share of neutrons among the detector's pulses, before the windows are applied.
        accidental_share: The share of accidental coincidences among them. At 0 every label is right.
        light_yield: Photoelectrons for each MeVee. With fewer, the classes overlap up to higher energies.
        electronic_noise: The standard deviation of each sample's noise, in photoelectrons.
        random_state: The same seed gives the same pulses.

    >>> pulses = simulate_pulses(5000, random_state=0)
    >>> pulses.waveforms.shape, list(pulses.features)
    ((5000, 64), ['energy', 'tail_share'])
    >>> round(float(np.mean(pulses.particle[pulses.window == "neutron"] == "gamma")), 1)
    0.3
    """
    if not isinstance(n_pulses, Integral) or not 1 <= n_pulses <= _MOST_PULSES:
        raise InputError(f"n_pulses must be a whole number from 1 to {_MOST_PULSES:,}, not {n_pulses!r}.")
    _check_range("neutron_share", neutron_share, 0, 1)
    _check_range("accidental_share", accidental_share, 0, 1)
    _check_range("light_yield", light_yield, 1, 1e9)
    _check_range("electronic_noise", electronic_noise, 0, 1e9)
    rng = np.random.default_rng(as_seed(random_state))
    events = _events(n_pulses, neutron_share, accidental_share, rng)
    waveforms = np.empty((n_pulses, _SAMPLES))
    for start in range(0, n_pulses, _CHUNK):
        part = events.iloc[start : start + _CHUNK]
        expected = light_yield * _shapes(part["neutron"].to_numpy(), part["light"].to_numpy(), rng)
        waveforms[start : start + _CHUNK] = _digitised(expected, electronic_noise, rng) / light_yield
    return SimulatedPulses(
        waveforms,
        np.where(events["time"].between(*_NEUTRON_WINDOW), "neutron", "gamma"),
        np.where(events["neutron"], "neutron", "gamma"),
        events["time"].to_numpy(),
        events["accidental"].to_numpy(),
    )


def _events(count: int, neutron_share: float, accidental_share: float, rng: np.random.Generator) -> pd.DataFrame:
    """Events that fall in either window."""
    batches: list[pd.DataFrame] = []
    while sum(map(len, batches)) < count:
        size = min(count + 100, _CHUNK)
        neutron, accidental = rng.random(size) < neutron_share, rng.random(size) < accidental_share
        light, flight = np.where(neutron, _seen(_neutrons, size, rng), _seen(_gammas, size, rng))
        time = np.where(accidental, rng.uniform(*_GATE, size), rng.normal(flight, _TIMING_SPREAD))
        batch = pd.DataFrame({"neutron": neutron, "accidental": accidental, "light": light, "time": time})
        batches.append(batch[batch["time"].between(*_GAMMA_WINDOW) | batch["time"].between(*_NEUTRON_WINDOW)])
    return pd.concat(batches).iloc[:count]


def _seen(particles: Any, count: int, rng: np.random.Generator) -> np.ndarray:
    """(2, count) the light and flight time of particles that give at least the least light."""
    kept = np.empty((2, 0))
    while kept.shape[1] < count:
        drawn = particles(count, rng)
        kept = np.hstack([kept, drawn[:, drawn[0] >= _LEAST_LIGHT]])
    return kept[:, :count]


def _neutrons(count: int, rng: np.random.Generator) -> np.ndarray:
    """A Maxwellian spectrum. One elastic scatter gives a proton any share of the energy, and its light is quenched."""
    energy = rng.gamma(1.5, _FISSION_TEMPERATURE, count)
    speed = np.sqrt(1 - (1 + energy / _NEUTRON_MASS) ** -2)
    return np.array([0.15 * (energy * rng.random(count)) ** 1.6, _GAMMA_FLIGHT / speed])


def _gammas(count: int, rng: np.random.Generator) -> np.ndarray:
    """An exponential spectrum. One scatter gives an electron any energy up to the Compton edge."""
    energy = rng.exponential(_MEAN_GAMMA_ENERGY, count)
    edge = 2 * energy**2 / (_ELECTRON_MASS + 2 * energy)
    return np.array([edge * rng.random(count), np.full(count, _GAMMA_FLIGHT)])


def _shapes(neutron: np.ndarray, light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The light expected in each sample. A fast proton ionises less densely, and so more like an electron."""
    density = neutron / (1 + 0.15 * light)
    shares = _GAMMA_SHARES + density[:, None] * (_NEUTRON_SHARES - _GAMMA_SHARES)
    onset = _ONSET + _STEP * rng.uniform(-0.5, 0.5, len(light))  # the digitiser's clock runs freely
    elapsed = np.maximum(_STEP * np.arange(_SAMPLES + 1) - onset[:, None], 0)
    to_come = sum(shares[:, [k]] * np.exp(-elapsed / decay) for k, decay in enumerate(_DECAY_TIMES))
    return light[:, None] * np.maximum(-np.diff(to_come, axis=1), 0)


def _digitised(expected: np.ndarray, electronic_noise: float, rng: np.random.Generator) -> np.ndarray:
    """Photon counting, the spread of the gain, the photomultiplier's response, and the noise of the electronics."""
    charge = rng.gamma(rng.poisson(expected) / _GAIN_SPREAD**2, _GAIN_SPREAD**2)
    return lfilter(_RESPONSE, 1, charge, axis=1) + rng.normal(0, electronic_noise, charge.shape)


def _check_range(name: str, value: Any, low: float, high: float) -> None:
    if not isinstance(value, Real) or math.isnan(value) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
