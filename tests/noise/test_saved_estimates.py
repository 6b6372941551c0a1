"""An estimate's file depends on no constant in the code, and a misshapen one is refused."""

import json
from pathlib import Path

import numpy as np
import pytest
from simulated import gaussians
from store.archives import again, rewrite

import demur
from demur.noise import calibration
from demur.noise.rates import plateau

KEPT = Path(__file__).parents[1] / "store" / "kept" / "v1"
DATA = gaussians(600, 0)


@pytest.fixture(scope="module")
def found():
    rows = np.arange(600)
    return demur.estimate_noise_from_scores(DATA.scores, DATA.given, groups=rows // 2, by=rows % 2, random_state=0)


def change_field(path, kind, field, value):
    """`value` makes the new content of a field from all those of the first record of this kind."""

    def change(text):
        content = json.loads(text)
        fields = next(one["fields"] for one in content["objects"] if one["type"] == kind)
        fields[field] = value(fields)
        return json.dumps(content).encode()

    rewrite(path, "content.json", change)


def results(estimate):
    quantiles = estimate._evidence.quantiles(np.array([0.01, 0.3, 0.9]))
    return np.concatenate([quantiles.ravel(), estimate.wrong_probability, estimate.suspicion])


def test_retuned_constants_change_new_estimates_only(found, tmp_path, monkeypatch):
    demur.save(found, tmp_path / "found.demur")
    paths = [tmp_path / "found.demur", KEPT / "three-class-estimate.demur"]
    before = [results(demur.load(path)) for path in paths]
    monkeypatch.setattr(plateau, "LEVELS", np.linspace(0, 1, 1001))
    monkeypatch.setattr(calibration, "_SCORE_FLOOR", 0.1)
    monkeypatch.setattr(calibration, "_UNMIXED_FLOOR", 0.1)
    for path, expected in zip(paths, before, strict=True):
        assert np.array_equal(results(demur.load(path)), expected)
    new = demur.estimate_noise_from_scores(DATA.scores, DATA.given, random_state=0)
    assert len(new._evidence.by_class[0].levels) == 1001
    assert new._calibration.score_floor == 0.1


def test_of_the_extra_columns_only_the_clusters_are_saved(found, tmp_path):
    extra = again(found, tmp_path / "found.demur")._rows.extra
    assert list(extra) == ["cluster"]
    assert np.array_equal(extra["cluster"], np.arange(600) // 2)


def test_a_trained_models_estimate_has_rates_and_says_that_it_has_no_rows():
    estimate = demur.load(KEPT / "trained.demur").estimator.noise_
    assert "flip rate" in repr(estimate)
    for ask in (estimate.plan_check, estimate.rows_frame, lambda: estimate.flagged, lambda: estimate.scores):
        with pytest.raises(demur.InputError, match=r"not the rows.*demur audit"):
            ask()


@pytest.mark.parametrize(
    ("kind", "field", "other"),
    [
        ("noise-estimate", "label_counts", "score_floors"),
        ("noise-estimate", "calibration", "evidence"),
        ("block", "weight", "scores"),
        ("rate-evidence", "wrong_rows", "effective_label_counts"),
        ("class-rate", "quantiles", "upper"),
        ("rates", "wrong_share_interval", "joint"),
        ("calibration", "inverse", "softness"),
        ("stack", "bias", "weights"),
    ],
)
def test_a_misshapen_file_is_refused(found, tmp_path, kind, field, other):
    demur.save(found, tmp_path / "found.demur")
    change_field(tmp_path / "found.demur", kind, field, lambda fields: fields[other])
    with pytest.raises(demur.InputError, match=f"damaged.*the {field} of its {kind}"):
        demur.load(tmp_path / "found.demur")


def test_an_unknown_calibration_asks_for_an_upgrade(found, tmp_path):
    demur.save(found, tmp_path / "found.demur")
    change_field(tmp_path / "found.demur", "calibration", "recipe", lambda _: "isotonic")
    with pytest.raises(demur.InputError, match="Upgrade demur"):
        demur.load(tmp_path / "found.demur")
