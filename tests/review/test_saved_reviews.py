import numpy as np
import pytest
from simulated import gaussians

import demur
from demur.persist.forms.reviews import FORMS
from demur.persist.record import DamagedError, Record

DATA = gaussians(300, 0)


def started(X):
    review = demur.Review(X, DATA.given, scores=DATA.scores, budget=90, random_state=0)
    rows = review.ask(40)
    review.answer(rows[:-3], [*DATA.true[rows[:-5]], "?", "other"])
    return review


@pytest.mark.parametrize("X", [DATA.X, None], ids=["features", "scores"])
def test_a_loaded_review_goes_on_as_the_saved_one(X, tmp_path):
    review = started(X)
    demur.save(review, tmp_path / "review.demur")
    loaded = demur.load(tmp_path / "review.demur")
    assert repr(loaded) == repr(review)
    np.testing.assert_array_equal(loaded.probabilities, review.probabilities)
    np.testing.assert_array_equal(loaded.waiting, review.waiting)
    for one in (review, loaded):
        one.answer(one.waiting, DATA.true[one.waiting])
    np.testing.assert_array_equal(loaded.ask(20), review.ask(20))
    np.testing.assert_array_equal(loaded.remaining_interval, review.remaining_interval)


def test_a_saved_model_keeps_the_estimate_and_not_the_features(tmp_path):
    review = started(DATA.X)
    model = demur.NoiseAwareClassifier(noise=review, random_state=0, n_jobs=1).fit(DATA.X, DATA.given)
    demur.save(model, tmp_path / "model.demur")
    loaded = demur.load(tmp_path / "model.demur")
    assert isinstance(loaded.noise, demur.NoiseEstimate)
    np.testing.assert_array_equal(loaded.noise.wrong_probability, review.estimate.wrong_probability)
    np.testing.assert_array_equal(loaded.predict_proba(DATA.X), model.predict_proba(DATA.X))


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("design", lambda design: design[1:]),
        ("items", lambda items: np.roll(items, 1)),
        ("asked", lambda asked: asked + 300),
        ("purposes", lambda purposes: ["guess"] * len(purposes)),
        ("probabilities", lambda probabilities: 0 * probabilities),
        ("answered", lambda answered: answered[::-1]),
        ("answers", lambda answers: answers + 5),
        ("cross_fitted", lambda fitted: fitted[1:]),
    ],
)
def test_a_misshapen_review_is_refused(field, change):
    (form,) = FORMS
    fields = dict(form.write(started(DATA.X)))
    fields[field] = change(fields[field])
    with pytest.raises(DamagedError, match=field):
        form.read(Record(form.kind, fields))
