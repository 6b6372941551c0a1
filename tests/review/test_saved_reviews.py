from dataclasses import replace

import numpy as np
import pytest
from simulated import gaussians

import demur
from demur.persist.forms import FORMS_BY_CLASS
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


def test_a_saved_model_keeps_the_rates_and_not_the_rows(tmp_path):
    review = started(DATA.X)
    model = demur.NoiseAwareClassifier(noise=review, random_state=0, n_jobs=1).fit(DATA.X, DATA.given)
    demur.save(model, tmp_path / "model.demur")
    loaded = demur.load(tmp_path / "model.demur")
    assert isinstance(loaded.noise, demur.NoiseEstimate)
    np.testing.assert_array_equal(loaded.noise.flip_matrix, review.estimate.flip_matrix)
    with pytest.raises(demur.InputError, match="not the rows"):
        loaded.noise.rows_frame()
    np.testing.assert_array_equal(loaded.predict_proba(DATA.X), model.predict_proba(DATA.X))


@pytest.mark.parametrize(
    ("part", "field", "change"),
    [
        ("encoded", "design", lambda design: design[1:]),
        ("encoded", "items", lambda items: np.roll(items, 1)),
        ("looks", "purposes", lambda purposes: ["guess"] * len(purposes)),
        ("looks", "probabilities", lambda probabilities: 0 * probabilities),
        ("looks", "answered", lambda answered: answered[1:]),
        (None, "looks", lambda looks: looks.moved(np.arange(300) + 300)),
        (None, "looks", lambda looks: replace(looks, answers=tuple(one._replace(code=7) for one in looks.answers))),
        (None, "learned", lambda learned: learned._replace(cross_fitted=learned.cross_fitted[1:])),
    ],
)
def test_a_misshapen_review_is_refused(part, field, change):
    thing = started(DATA.X)
    if part is not None:
        thing = FORMS_BY_CLASS[demur.Review].write(thing)[part]
    form = FORMS_BY_CLASS[type(thing)]
    fields = dict(form.write(thing))
    with pytest.raises(DamagedError):
        form.read(Record(form.kind, fields | {field: change(fields[field])}))
