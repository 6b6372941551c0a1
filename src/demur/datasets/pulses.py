"""A simulated time-of-flight measurement: a fission source, and an organic scintillator one metre away.

The constants are round figures of the right size for californium-252 and a liquid scintillator. They are fitted to no
real detector. Times are in ns, particle energies in MeV, and light in MeVee: the electron energy that gives as much.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from demur._core.errors import InputError
from demur._core.rows import as_seed

_MOST_PULSES = 10_000_000  # their waveforms take 5 GB
_CHUNK = 20_000  # bounds the pulses that are worked on at once
_SPARE_EVENTS = 100  # drawn beyond the number wanted, since some miss both windows

_FISSION_TEMPERATURE = 1.42
_MAXWELLIAN_SHAPE = 1.5  # a Maxwellian spectrum is a gamma distribution of this shape
_MEAN_GAMMA_ENERGY = 0.9
_ELECTRON_MASS = 0.511
_NEUTRON_MASS = 939.6
# A proton's light is quenched: it is this factor times its energy to this power.
_PROTON_LIGHT_FACTOR = 0.15
_PROTON_LIGHT_POWER = 1.6
_LEAST_LIGHT = 0.03  # the detector's trigger threshold

_GAMMA_FLIGHT = 3.336  # one metre at the speed of light
_TIMING_SPREAD = 1.0
_GATE = (-40.0, 160.0)  # accidental coincidences are uniform over it
_GAMMA_WINDOW = (-5.0, 15.0)
# The neutron window takes in nearly every neutron that can give the least light, so it does not select by energy.
_NEUTRON_WINDOW = (18.0, 125.0)

_SAMPLES = 64
_SAMPLE_TIME = 4.0
_ONSET = 8.0  # the mean time from the first sample to the start of the pulse
_TAIL_START = 7  # the sample that begins 20 ns after the onset
# The light decays in three parts. The dense track of a slow proton puts more of it in the slow ones.
_DECAY_TIMES = np.array([3.5, 35.0, 270.0])
_GAMMA_SHARES = np.array([0.80, 0.13, 0.07])
_NEUTRON_SHARES = np.array([0.62, 0.23, 0.15])
_DENSITY_FALL = 0.15  # per MeVee: how fast a brighter neutron's shares approach a gamma ray's
_PILE_UP_DELAY = (20.0, 200.0)  # of a second pulse; any sooner and the two would merge, any later and it is cut off
_GAIN_SPREAD = 0.35  # of one photoelectron's charge
_RESPONSE = (0.6, 0.3, 0.1)  # how the photomultiplier spreads that charge over samples


class _Particles(NamedTuple):
    light: np.ndarray
    flight_time: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedPulses:
    """Simulated pulses, each with the label that an experiment gives it and the truth that no experiment has.

    Attributes
    ----------
    waveforms : ndarray of shape (pulses, 64)
        The charge in each 4 ns sample, in MeVee.
    window : ndarray of str of shape (pulses,)
        The given label, "gamma" or "neutron", from the time of flight.
    particle : ndarray of str of shape (pulses,)
        The true label.
    time_of_flight : ndarray of shape (pulses,)
        In ns after the start signal.
    accidental : ndarray of bool of shape (pulses,)
        True where the pulse has nothing to do with the fission that gave the start signal.
    piled_up : ndarray of bool of shape (pulses,)
        True where a second pulse sits on the tail. The labels are those of the first.

    Examples
    --------
    >>> pulses = simulate_pulses(100, random_state=0)
    >>> pulses.features.shape, sorted(set(pulses.window.tolist()))
    ((100, 2), ['gamma', 'neutron'])
    """

    waveforms: np.ndarray
    window: np.ndarray
    particle: np.ndarray
    time_of_flight: np.ndarray
    accidental: np.ndarray
    piled_up: np.ndarray | None = None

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
    pile_up_share: float = 0.0,
    random_state: Any = None,
) -> SimulatedPulses:
    """Simulate neutron and gamma-ray pulses, labelled by time-of-flight windows that accidentals contaminate.

    Parameters
    ----------
    n_pulses : int, default=10000
        The number of pulses, in the two windows together.
    neutron_share : float, default=0.4
        The share of neutrons among the detector's pulses, before the windows are applied.
    accidental_share : float, default=0.5
        The share of accidental coincidences among them. At 0 hardly any label is wrong.
    light_yield : float, default=1000
        Photoelectrons for each MeVee. With fewer, the classes overlap up to higher energies.
    electronic_noise : float, default=0.25
        The standard deviation of each sample's noise, in photoelectrons.
    pile_up_share : float, default=0
        The share of pulses with a second one on their tail, which makes a gamma ray look like a neutron.
    random_state : int, Generator, RandomState or None, default=None
        The same seed gives the same pulses.

    Returns
    -------
    SimulatedPulses
        The waveforms, with their given and true labels.

    Examples
    --------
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
    _check_range("pile_up_share", pile_up_share, 0, 1)
    seed = as_seed(random_state)
    rng = np.random.default_rng(seed)
    pile_up_rng = np.random.default_rng([seed, 1])  # its own, so that pile-up leaves the events as they are
    piled_up = pile_up_rng.random(n_pulses) < pile_up_share
    events = _events(n_pulses, rng, neutron_share=neutron_share, accidental_share=accidental_share)
    waveforms = np.empty((n_pulses, _SAMPLES))
    for start in range(0, n_pulses, _CHUNK):
        part = events.iloc[start : start + _CHUNK]
        expected = light_yield * _shapes(part["neutron"].to_numpy(), part["light"].to_numpy(), rng)
        piled = piled_up[start : start + _CHUNK]
        expected[piled] += light_yield * _second_pulses(int(piled.sum()), neutron_share, pile_up_rng)
        waveforms[start : start + _CHUNK] = _digitised(expected, electronic_noise, rng) / light_yield
    return SimulatedPulses(
        waveforms=waveforms,
        window=np.where(events["time"].between(*_NEUTRON_WINDOW), "neutron", "gamma"),
        particle=np.where(events["neutron"], "neutron", "gamma"),
        time_of_flight=events["time"].to_numpy(),
        accidental=events["accidental"].to_numpy(),
        piled_up=piled_up,
    )


def _events(count: int, rng: np.random.Generator, *, neutron_share: float, accidental_share: float) -> pd.DataFrame:
    """Events that fall in either window."""
    size = min(count + _SPARE_EVENTS, _CHUNK)
    batches: list[pd.DataFrame] = []
    while sum(map(len, batches)) < count:
        neutron = rng.random(size) < neutron_share
        accidental = rng.random(size) < accidental_share
        neutrons = _detected(_neutrons, size, rng)
        gammas = _detected(_gammas, size, rng)
        light = np.where(neutron, neutrons.light, gammas.light)
        flight_time = np.where(neutron, neutrons.flight_time, gammas.flight_time)
        time = np.where(accidental, rng.uniform(*_GATE, size), rng.normal(flight_time, _TIMING_SPREAD))
        batch = pd.DataFrame({"neutron": neutron, "accidental": accidental, "light": light, "time": time})
        batches.append(batch[batch["time"].between(*_GAMMA_WINDOW) | batch["time"].between(*_NEUTRON_WINDOW)])
    return pd.concat(batches).iloc[:count]


def _detected(
    draw: Callable[[int, np.random.Generator], _Particles], count: int, rng: np.random.Generator
) -> _Particles:
    """Particles that give enough light to trigger the detector."""
    light = np.empty(0)
    flight_time = np.empty(0)
    while len(light) < count:
        drawn = draw(count, rng)
        triggers = drawn.light >= _LEAST_LIGHT
        light = np.append(light, drawn.light[triggers])
        flight_time = np.append(flight_time, drawn.flight_time[triggers])
    return _Particles(light=light[:count], flight_time=flight_time[:count])


def _neutrons(count: int, rng: np.random.Generator) -> _Particles:
    """A Maxwellian spectrum. One elastic scatter gives a proton any share of the energy."""
    energy = rng.gamma(_MAXWELLIAN_SHAPE, _FISSION_TEMPERATURE, count)
    speed = np.sqrt(1 - (1 + energy / _NEUTRON_MASS) ** -2)  # as a share of the speed of light
    proton_energy = energy * rng.random(count)
    light = _PROTON_LIGHT_FACTOR * proton_energy**_PROTON_LIGHT_POWER
    return _Particles(light=light, flight_time=_GAMMA_FLIGHT / speed)


def _gammas(count: int, rng: np.random.Generator) -> _Particles:
    """An exponential spectrum. One scatter gives an electron any energy up to the Compton edge."""
    energy = rng.exponential(_MEAN_GAMMA_ENERGY, count)
    compton_edge = 2 * energy**2 / (_ELECTRON_MASS + 2 * energy)
    return _Particles(light=compton_edge * rng.random(count), flight_time=np.full(count, _GAMMA_FLIGHT))


def _second_pulses(count: int, neutron_share: float, rng: np.random.Generator) -> np.ndarray:
    """The light expected from particles that arrive at random while another pulse decays."""
    neutron = rng.random(count) < neutron_share
    light = np.where(neutron, _detected(_neutrons, count, rng).light, _detected(_gammas, count, rng).light)
    return _shapes(neutron, light, rng, delay=rng.uniform(*_PILE_UP_DELAY, count))


def _shapes(
    neutron: np.ndarray, light: np.ndarray, rng: np.random.Generator, *, delay: np.ndarray | float = 0.0
) -> np.ndarray:
    """The light expected in each sample. A fast proton ionises less densely, and so more like an electron."""
    density = neutron / (1 + _DENSITY_FALL * light)
    shares = _GAMMA_SHARES + density[:, None] * (_NEUTRON_SHARES - _GAMMA_SHARES)
    onset = _ONSET + delay + _SAMPLE_TIME * rng.uniform(-0.5, 0.5, len(light))  # the digitiser's clock runs freely
    elapsed = np.maximum(_SAMPLE_TIME * np.arange(_SAMPLES + 1) - onset[:, None], 0)
    to_come = sum(shares[:, [k]] * np.exp(-elapsed / decay) for k, decay in enumerate(_DECAY_TIMES))
    return light[:, None] * np.maximum(-np.diff(to_come, axis=1), 0)


def _digitised(expected: np.ndarray, electronic_noise: float, rng: np.random.Generator) -> np.ndarray:
    """Photon counting, the spread of the gain, the photomultiplier's response, and the noise of the electronics."""
    charge = rng.gamma(rng.poisson(expected) / _GAIN_SPREAD**2, _GAIN_SPREAD**2)
    return lfilter(_RESPONSE, 1, charge, axis=1) + rng.normal(0, electronic_noise, charge.shape)


def _check_range(name: str, value: object, low: float, high: float) -> None:
    if not isinstance(value, Real) or math.isnan(value) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
