import io
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import rc_context
from matplotlib.figure import Figure
from report.cases import case, simulate

import demur
from demur import InputError, NoiseModel, report
from demur._core.text import short_names

NOISE = NoiseModel.from_flip_rates({"$a$": 0.1, "_b": 0.3}, true_prior=[2 / 3, 1 / 3])


@pytest.fixture
def ax():
    return Figure().add_subplot()


def drawn(display):
    """The plot as SVG, in which a text that was read as mathematics would no longer stand whole."""
    text = io.StringIO()
    with rc_context({"svg.fonttype": "none"}):
        display.figure_.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()


def test_rates_are_drawn_at_their_values_and_unknown_ones_not_at_all(ax):
    found = case("two")[0]
    display = report.RatesDisplay.from_estimate(found, kind="contamination", ax=ax)
    assert display.ax_ is ax
    assert display.figure_ is ax.figure
    assert display.line_.get_xdata() == pytest.approx(found.contamination)
    assert np.array(ax.collections[0].get_segments())[:, :, 0] == pytest.approx(found.contamination_interval)
    unknown = report.RatesDisplay.from_estimate(case("no signal")[0], ax=Figure().add_subplot())
    assert np.isnan(unknown.line_.get_xdata()).all()
    assert drawn(unknown).count(">unknown<") == 2


def test_of_many_classes_the_highest_rates_are_drawn(ax):
    found = case("many")[0]
    assert report.RatesDisplay.from_estimate(found, most=5, ax=ax).values == pytest.approx(
        np.sort(found.flip_rates)[::-1][:5]
    )


def test_the_flip_matrix_has_true_classes_down_the_side(ax):
    display = report.FlipMatrixDisplay.from_estimate(NOISE, ax=ax)
    written = {text.get_position(): text.get_text() for text in ax.texts}
    assert written == {(0, 0): "90%", (1, 0): "10%", (0, 1): "30%", (1, 1): "70%"}
    assert drawn(display).count(">$a$<") == 2
    unknown = report.FlipMatrixDisplay.from_estimate(case("no signal")[0], ax=Figure().add_subplot())
    assert {text.get_text() for text in unknown.ax_.texts} == {"?"}


def test_the_evidence_is_the_agreement_down_the_ranking(ax):
    found, labels, _ = case("two")
    display = report.EvidenceDisplay.from_estimate(found, label="fraud", ax=ax)
    agrees = (labels == "fraud")[np.argsort(-found.scores[:, 0], kind="stable")]
    spans = np.array(ax.collections[1].get_segments())[:, :, 0].round().astype(int)
    assert display.points_.get_ydata() == pytest.approx([agrees[start:end].mean() for start, end in spans])
    assert display.line_.get_ydata() == pytest.approx([1 - found.flip_rates[0]] * 2)


@pytest.mark.parametrize("shape", ["two", "many", "clean"])
def test_the_evidence_has_a_score_for_each_bin_that_holds_rows(shape):
    found = case(shape)[0]
    held = found._rows.total(found._bins.count).sum(axis=2) > 0
    for k in (0, 1):
        assert report.EvidenceDisplay.of(found, k).floors.tolist() == found._bins.floors[k][held[k]].tolist()


def test_the_evidence_of_hard_votes_can_be_drawn(ax):
    _, labels, true = case("two")
    with warnings.catch_warnings(action="ignore", category=demur.DemurWarning):  # two scores show no plateau
        found = demur.estimate_noise_from_scores((true == "ok") * 1.0, labels, random_state=0)
    display = report.EvidenceDisplay.from_estimate(found, label="ok", ax=ax)
    assert display.points_.get_ydata()[0] == pytest.approx((labels == "ok")[true == "ok"].mean())


def test_no_plateau_is_drawn_where_there_is_none(ax):
    display = report.EvidenceDisplay.from_estimate(case("overlap")[0], ax=ax)
    assert display.reading.startswith("No plateau")
    assert not hasattr(display, "line_")


def test_the_curves_are_the_evaluations_and_names_stay_in_the_legend(ax):
    found, labels, _ = simulate(["$a$", "_b", "c"], rows=900)
    guess, unsure = found.classes[found.scores.argmax(axis=1)], found.scores.max(axis=1) < 0.6
    judged = demur.evaluate(labels, guess, scores=found.scores, abstained=unsure, noise=found.noise_model)
    display = report.CorrectedRocDisplay.from_evaluation(judged, labels=["_b", "$a$"], ax=ax)
    assert display.lines_[0].get_ydata() == pytest.approx(judged.roc_curves["_b"].y)
    assert ">_b<" in drawn(display)
    assert ">$a$<" in drawn(display)
    other = report.AbstentionDisplay.from_evaluation(judged, ax=Figure().add_subplot())
    assert other.point == pytest.approx((1 - unsure.mean(), 1 - judged.accuracy.value))
    assert other.line_.get_xydata()[-1] == pytest.approx([1, judged.abstention_curve.y[-1]])


def test_the_feasible_region_has_the_papers_corners(ax):
    display = report.FeasibleRegionDisplay.from_estimate(NOISE, ax=ax)
    assert display.region_.get_xy()[:4] == pytest.approx(np.array([[0, 0], [9 / 49, 0], [1 / 7, 2 / 9], [0, 7 / 27]]))
    assert "Contamination of $a$<" in drawn(display)
    checked = report.FeasibleRegionDisplay.from_estimate(case("checked")[0], ax=Figure().add_subplot())
    assert checked.corners[2] == pytest.approx(case("two")[0].contamination)
    assert checked.checked == pytest.approx(case("checked")[0].contamination)


def test_the_path_names_its_columns(ax):
    rng = np.random.default_rng(0)
    y = rng.random(120) < 0.4
    X = pd.DataFrame(rng.normal(size=(120, 3)) + np.outer(y, [0.5, 2, 0]), columns=["$p$", "_q", "r"])
    model = demur.RejectSVC(cv=3, n_jobs=1).fit(X, y)
    display = report.SolutionPathDisplay.from_estimator(model, ax=ax)
    assert ax.get_legend().get_texts()[0].get_text() == "_q"
    assert ">$p$<" in drawn(display)
    assert display.lines_[0].get_ydata() == pytest.approx(model.path_.coefs[:, 1])
    costs = report.SolutionPathDisplay.from_estimator(model, kind="cost", ax=Figure().add_subplot())
    assert costs.lines_[0].get_ydata() == pytest.approx(model.path_.costs)
    with pytest.raises(InputError, match="no held-out costs"):
        report.SolutionPathDisplay.from_estimator(model.set_params(alpha=0.1, threshold=0.5).fit(X, y), kind="cost")


def test_unmixing_recovers_the_true_counts_exactly(ax):
    true = np.array([[600, 300, 100, 0], [0, 50, 150, 300]])
    mixed = np.rint(NOISE.flip_matrix.T @ true).astype(int)
    values, labels = np.repeat([0, 1, 2, 3] * 2, mixed.ravel()), np.repeat(NOISE.classes, mixed.sum(axis=1))
    display = report.UnmixedHistogramDisplay.from_values(
        [*values, np.nan], [*labels, "_b"], noise=NOISE, bins=np.arange(5), ax=ax
    )
    assert display.counts == pytest.approx(true, abs=1e-9)
    assert display.given_counts == pytest.approx(mixed)
    assert display.errors**2 == pytest.approx(np.linalg.inv(NOISE.flip_matrix).T ** 2 @ mixed)
    assert ">_b<" in drawn(display)
    assert ">$a$<" in drawn(display)


def test_without_axes_a_display_makes_a_pyplot_figure():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    assert report.FlipMatrixDisplay.from_estimate(NOISE).figure_ is pyplot.gcf()
    pyplot.close()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: report.RatesDisplay.from_estimate(case("two")[0], kind="rate"), "kind must be"),
        (lambda: report.EvidenceDisplay.from_estimate(case("two")[0], label="x"), "not one of the classes"),
        (lambda: report.EvidenceDisplay.from_estimate(NOISE), "result of estimate_noise"),
        (lambda: report.FeasibleRegionDisplay.from_estimate(case("hostile")[0]), "two classes"),
        (lambda: report.FeasibleRegionDisplay.from_estimate(case("no signal")[0]), "unknown"),
        (lambda: report.CorrectedRocDisplay.from_evaluation(demur.evaluate([0, 1], [0, 1])), "Pass scores"),
        (lambda: report.AbstentionDisplay.from_evaluation(demur.evaluate([0, 1], [0, 1])), "Pass scores"),
        (lambda: report.AbstentionDisplay.from_evaluation(NOISE), "result of evaluate"),
        (lambda: report.UnmixedHistogramDisplay.from_values([1, 2], NOISE.classes, noise=NOISE, labels=[3]), "is 3"),
        (lambda: report.UnmixedHistogramDisplay.from_values(["x", "y"], NOISE.classes, noise=NOISE), "a number"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


@given(st.lists(st.text(st.characters(), max_size=60), min_size=1, max_size=5, unique=True))
def test_short_names_are_short_distinct_and_fit_for_xml(names):
    short = short_names(names, 14)
    assert len(set(short)) == len(names)
    assert all(0 < len(name) <= 17 for name in short)
    assert not any(ord(letter) < 32 for name in short for letter in name)
    assert "".join(short).encode()
