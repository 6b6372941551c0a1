import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

from demur import InputError
from demur.datasets import simulate_pulses


@pytest.fixture(scope="module")
def pulses():
    return simulate_pulses(45_000, random_state=0)


def separation(pulses, rows=slice(None)):
    return roc_auc_score(pulses.particle[rows], pulses.features["tail_share"][rows])


def test_contamination_follows_from_the_windows_widths(pulses):
    # Half of the events are spread over 200 ns, of which the windows take 20 and 107. Two in five are neutrons.
    expected = {"gamma": 0.05 * 0.4 / (0.05 + 0.5 * 0.6), "neutron": 0.2675 * 0.6 / (0.2675 + 0.5 * 0.4)}
    for window, share in expected.items():
        assert np.mean(pulses.particle[pulses.window == window] != window) == pytest.approx(share, abs=0.01)


def test_without_accidentals_hardly_any_label_is_wrong():
    clean = simulate_pulses(20_000, accidental_share=0, random_state=1)
    assert not clean.accidental.any()
    assert np.mean(clean.window != clean.particle) < 2e-4


@pytest.mark.parametrize("particle", ["gamma", "neutron"])
def test_a_particle_looks_the_same_in_either_window(pulses, particle):
    for _, column in pulses.features.items():
        samples = [column[(pulses.particle == particle) & (pulses.window == one)] for one in ("gamma", "neutron")]
        assert ks_2samp(*samples).pvalue > 0.001


def test_flight_times_are_those_of_light_and_of_fission_neutrons(pulses):
    gamma, neutron = (pulses.time_of_flight[~pulses.accidental & (pulses.particle == k)] for k in ("gamma", "neutron"))
    assert gamma.mean() == pytest.approx(1 / 0.29979, abs=0.03)
    assert 1.8 < (72.3 / np.median(neutron)) ** 2 < 2.8  # MeV, from 72.3 ns a metre at 1 MeV


def test_the_tail_is_the_integral_of_the_decay():
    bright = simulate_pulses(2_000, neutron_share=0, light_yield=1e8, random_state=2)
    # The onset is at 8 ns and the response delays by 2 on average, so the tail runs from about 18 ns to 246.
    left = [np.array([0.80, 0.13, 0.07]) @ np.exp(-time / np.array([3.5, 35, 270])) for time in (18, 246)]
    assert bright.features["tail_share"].mean() == pytest.approx((left[0] - left[1]) / (1 - left[1]), abs=0.003)


def test_electronic_noise_sets_the_baseline(pulses):
    assert pulses.waveforms[:, 0].std() == pytest.approx(0.25 / 1_000, rel=0.02)


def test_faint_pulses_overlap_and_bright_ones_stand_alone(pulses):
    energy = pulses.features["energy"].to_numpy()
    assert 0.7 < separation(pulses, energy < 0.05) < 0.9
    assert separation(pulses, energy > 0.5) > 0.9995


def test_fewer_photons_separate_worse():
    dim, bright = (simulate_pulses(4_000, light_yield=n, electronic_noise=0, random_state=3) for n in (200, 5_000))
    assert separation(dim) < separation(bright) - 0.05


def test_a_seed_fixes_the_pulses():
    first, again, other = (simulate_pulses(7, random_state=seed).waveforms for seed in (4, 4, 5))
    assert first.shape == (7, 64)
    assert (first == again).all()
    assert (first != other).all()


@pytest.mark.parametrize(
    "bad",
    [
        {"n_pulses": 0},
        {"n_pulses": 2.5},
        {"n_pulses": 10**9},
        {"neutron_share": 1.1},
        {"accidental_share": np.nan},
        {"light_yield": 0},
        {"electronic_noise": "low"},
    ],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        simulate_pulses(**bad)


def test_pile_up_lengthens_the_tails_of_its_pulses_and_leaves_the_events_alone():
    clean, piled = (simulate_pulses(6_000, pile_up_share=share, random_state=3) for share in (0, 0.2))
    assert not clean.piled_up.any()
    assert piled.piled_up.mean() == pytest.approx(0.2, abs=0.02)
    assert np.array_equal(piled.particle, clean.particle)
    assert np.array_equal(piled.window, clean.window)
    tails = piled.features["tail_share"]
    is_gamma = piled.particle == "gamma"
    assert tails[is_gamma & piled.piled_up].median() > tails[~is_gamma & ~piled.piled_up].median()
    assert separation(piled) < separation(clean) - 0.05
