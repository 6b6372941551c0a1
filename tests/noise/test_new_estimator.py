"""A rate estimator that is written in one place reaches everything that an estimate is used for."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.stats import beta
from simulated import codes, gaussians
from sklearn.linear_model import LogisticRegression

import demur
from demur._core.text import percent
from demur.audit.from_rows import METHODS
from demur.metrics.truth import truth_of
from demur.noise.rates.evidence import ClassRate, RateEstimator, RateEvidence
from demur.noise.rates.methods import ESTIMATORS
from demur.report import EvidenceDisplay, audit_page

DATA = gaussians(1_500, 0)
TOY_RATES = np.array([0.023, 0.171])  # far below the truth, so that the default method's cannot pass for them


class Stubborn(RateEstimator):
    """It ignores the counts, and has no curve."""

    def estimate(self, counts):
        levels = np.linspace(0, 1, 201)
        by_class = []
        for rate in TOY_RATES:
            quantiles = np.clip(rate + beta.ppf(levels, 2, 2) / 50 - 0.01, 0, 1)
            by_class.append(
                ClassRate(
                    levels=levels,
                    quantiles=quantiles,
                    upper=0.45,
                    cautious=rate,
                    measured=True,
                    overlaps=False,
                    anchor_share=0.1,
                )
            )
        return RateEvidence.from_counts(counts, by_class=by_class, wrong_rows=np.ones((2, 2)))

    def notices(self, label_counts):
        return [demur.Notice("stubborn", f"None of the {label_counts.sum()} labels was read.")]


def audit(**options):
    return demur.estimate_noise(DATA.X, DATA.given, scorer=LogisticRegression(), random_state=0, **options)


@pytest.fixture
def found(monkeypatch):
    monkeypatch.setitem(ESTIMATORS, "stubborn", Stubborn())
    with pytest.warns(demur.DemurWarning, match="None of the 1500 labels"):
        return audit(method="stubborn")


def test_its_rates_and_warnings_are_reported(found):
    assert "stubborn" in METHODS
    assert found.method == "stubborn"
    assert_allclose(found.flip_rates, TOY_RATES)
    assert_allclose(found.flip_rates_upper, 0.45)
    assert np.abs(found.flip_rates_interval - TOY_RATES[:, None]).max() < 0.01
    assert codes(found) == {"stubborn"}


def test_rows_and_classifiers_follow_its_rates(found):
    assert found.wrong_probability.mean() < 0.8 * audit().wrong_probability.mean()
    assert_allclose(truth_of(found, 2, same_rows=True).to_train_under(found.classes).flip_rates, TOY_RATES)


@pytest.mark.usefixtures("found")
def test_trusted_labels_bind_it_without_its_help():
    with pytest.warns(demur.DemurWarning, match="None of"):
        found = audit(method="stubborn", trusted_labels=[1])
    assert_allclose(found.flip_rates, [0, TOY_RATES[1]], atol=1e-12)


def test_a_spot_check_overrules_it_and_settles_its_warning(found):
    plan = found.plan_check(300, random_state=0)
    checked = plan.resolve(DATA.true[plan.rows])
    assert_allclose(checked.flip_rates, [0.1, 0.3], atol=0.05)
    assert not checked.check.agrees
    assert "stubborn" not in codes(checked)


def test_measures_are_corrected_under_its_rates(found):
    predicted = (DATA.X[:, 1] - DATA.X[:, 0] > 2.5).astype(int)
    result = demur.evaluate(DATA.given, predicted, noise=replace(found, random_mistakes=True), random_state=0)
    known = demur.evaluate(DATA.given, predicted, noise=demur.NoiseModel.from_flip_rates(TOY_RATES), random_state=0)
    assert result.accuracy.value == pytest.approx(known.accuracy.value)


def test_it_is_saved_and_then_needs_no_estimator(found, tmp_path, monkeypatch):
    demur.save(found, tmp_path / "found.demur")
    monkeypatch.delitem(ESTIMATORS, "stubborn")
    loaded = demur.load(tmp_path / "found.demur")
    assert repr(loaded) == repr(found)
    assert loaded.rows_frame().equals(found.rows_frame())


def test_the_plot_and_the_page_show_its_rates(found):
    display = EvidenceDisplay.from_estimate(found, ax=Figure().subplots())
    assert_allclose(display.line_.get_ydata(), 1 - TOY_RATES[1])
    page = audit_page(found)
    for rate in TOY_RATES:
        assert percent(rate) in page
    assert "plateau" not in page.lower()
