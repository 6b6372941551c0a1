"""A model file holds no training row, and nothing that says which row had which label."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import demur
from demur.classifiers.held_out import swaps
from demur.rules import ErrorCap

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

RNG = np.random.default_rng(0)
ROWS = 301
TRUE = (RNG.random(ROWS) < 0.35).astype(int)
GIVEN = TRUE ^ (RNG.random(ROWS) < np.where(TRUE, 0.25, 0.1))
NUMBERS = pd.DataFrame(RNG.normal(size=(ROWS, 3)) + 3 * np.eye(3)[TRUE]).add_prefix("x")
VOTES = pd.DataFrame(TRUE[:, None] ^ (RNG.random((ROWS, 3)) < 0.2), columns=["secret_ann", "bo", "cy"])


def saved(model, folder):
    """The model as it is loaded again, its file's arrays, and all of the file's bytes."""
    demur.save(model, folder / "m.demur")
    with zipfile.ZipFile(folder / "m.demur") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    arrays = [np.load(io.BytesIO(data)) for name, data in members.items() if name.endswith(".npy")]
    return demur.load(folder / "m.demur"), arrays, b"".join(members.values())


def audit():
    return demur.estimate_noise(
        NUMBERS, GIVEN, cv=2, by=np.arange(ROWS) % 2, groups=np.arange(ROWS) // 2, random_state=0
    )


def checked(size):
    plan = audit().plan_check(size, random_state=0)
    return plan.resolve(TRUE[plan.rows])


def reviewed():
    review = demur.Review(NUMBERS, GIVEN, start=audit(), random_state=0)
    for _ in range(2):
        rows = review.ask(40)
        review.answer(rows, TRUE[rows], checker="secret_checker")
    return review


def classifier(noise):
    return demur.NoiseAwareClassifier(noise=noise, cv=2, random_state=0)


MODELS = {
    "default": lambda: classifier("estimate").fit(NUMBERS, GIVEN, groups=np.arange(ROWS) // 2),
    "votes": lambda: classifier("estimate").fit(NUMBERS, demur.Votes(VOTES)),
    "a check": lambda: classifier(checked(100)).fit(NUMBERS, GIVEN),
    "a check of all rows": lambda: classifier(checked(ROWS)).fit(NUMBERS, GIVEN),
    "a review": lambda: classifier(reviewed()).fit(NUMBERS, GIVEN),
    "an SVM with a check": lambda: demur.RejectSVC(noise=checked(ROWS), alpha=0.05).fit(NUMBERS, GIVEN),
}


@pytest.mark.parametrize("fit", MODELS.values(), ids=MODELS)
def test_no_array_follows_the_rows(fit, tmp_path):
    model = fit()
    loaded, arrays, content = saved(model, tmp_path)
    assert b"secret" not in content
    assert not any(array.dtype == np.uint64 for array in arrays)  # as the keys of rows are
    assert repr(NUMBERS["x2"].max().item())[:8].encode() not in content
    for array in (array for array in arrays if array.dtype.kind in "biuf" and ROWS in array.shape):
        for column in np.moveaxis(array, array.shape.index(ROWS), -1).reshape(-1, ROWS).astype(float):
            assert np.ptp(column) == 0 or abs(np.corrcoef(column, GIVEN)[0, 1]) < 0.25
            assert not (np.array_equal(np.sort(column), np.arange(ROWS)) and (np.diff(column) < 0).any())
    assert np.array_equal(loaded.predict(NUMBERS), model.predict(NUMBERS))
    if isinstance(model, demur.NoiseAwareClassifier):
        assert_allclose(loaded.noise_.flip_rates_interval, model.noise_.flip_rates_interval)
        assert "rests on" in str(loaded.noise_)
        assert_allclose(loaded.estimate_shares(NUMBERS[:99]).interval, model.estimate_shares(NUMBERS[:99]).interval)
        one, other = (each.set_params(rule=ErrorCap(0.25)).decision_ for each in (loaded, model))
        assert one.abstention_rate == pytest.approx(other.abstention_rate, abs=0.02)
        assert np.array_equal(model.held_out_.rows.position, np.arange(ROWS))  # saving changes no model
        with pytest.raises(demur.InputError, match="does not know its training rows"):
            demur.by_bin(loaded, NUMBERS["x2"], bins=2)


def test_no_word_or_category_of_one_row_is_kept(tmp_path):
    words = np.array([["good", "fine", "great", "quick"], ["bad", "poor", "late", "slow"]])
    notes = [" ".join([*RNG.choice(words[k], 4), *RNG.choice(list("abcdefgh"), 3)]) for k in TRUE]
    notes[7] = notes[8] = "my card is 4111222233334444 and password hunter2secret"
    amounts = NUMBERS["x1"].astype(str).mask(NUMBERS.index == 5, "secretsum")
    table = NUMBERS.assign(note=notes, x1=amounts, town=["secretville", *RNG.choice(["ur", "uz"], ROWS - 1)])
    loaded, _, content = saved(classifier("estimate").fit(table, GIVEN), tmp_path)
    assert not [secret for secret in (b"secr", b"4111222233334444", b"my card") if secret in content]
    assert np.mean(loaded.predict(table) == TRUE) > 0.95


def test_no_landmark_is_a_row():
    blend = classifier(None).fit(NUMBERS, GIVEN).scorer_
    points = blend.members[1].landmarks.points
    design = blend.encoder.transform(NUMBERS).design
    assert cdist(points, design).min() > 1e-3
    assert_allclose(points.mean(axis=0), design.mean(axis=0), atol=0.02)


def test_swaps_hide_a_rows_label_and_keep_the_figures():
    posterior = RNG.dirichlet([0.5, 0.3, 0.2], 3000)
    given = (posterior.cumsum(axis=1) < RNG.random((3000, 1))).sum(axis=1)
    source = swaps(posterior, given)
    assert np.array_equal(np.sort(source), np.arange(3000))
    assert np.mean(source == np.arange(3000)) < 0.35
    assert np.array_equal(posterior[source].argmax(axis=1), posterior.argmax(axis=1))
    class_means = [pd.DataFrame(one).groupby(given).mean() for one in (posterior, posterior[source])]
    assert_allclose(*class_means, atol=0.003)
