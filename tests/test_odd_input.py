"""Whatever is passed, the library gives a result or a short InputError."""

import datetime as dt
import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import demur

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = 48
LONGEST_MESSAGE = 1_500
HUGE = "x" * 100_000
RNG = np.random.default_rng(0)
Y = (np.arange(ROWS) % 3 == 0).astype(int)
X = RNG.normal(size=(ROWS, 2)) + 2 * Y[:, None]
FRAME = pd.DataFrame(X, columns=["a", "b"])
SCORES = 1 / (1 + np.exp(1 - X[:, 0]))
NOISE = demur.NoiseModel.from_flip_rates([0.1, 0.2])
Colour = enum.Enum("Colour", "RED BLUE")


def two(first, second):
    return pd.Series([second if one else first for one in Y])


def column(cells):
    return FRAME.assign(a=cells)


SHAPES = {
    "none": lambda: None,
    "number": lambda: 3,
    "huge string": lambda: HUGE,
    "object": object,
    "empty list": list,
    "empty frame": lambda: FRAME.iloc[:0],
    "no columns": lambda: FRAME[[]],
    "no dimensions": lambda: np.array(1.0),
    "three dimensions": lambda: np.ones((ROWS, 2, 2)),
    "nested three deep": lambda: np.ones((ROWS, 2, 2)).tolist(),
    "too short": lambda: Y[:-1],
    "generator": lambda: (value for value in Y),
    "set": lambda: set(range(ROWS)),
    "dict": lambda: dict(enumerate(Y)),
    "range": lambda: range(ROWS),
    "ragged": lambda: [[1.0] * (1 + one) for one in Y],
    "records": lambda: np.zeros(ROWS, dtype=[("a", float), ("b", int)]),
    "masked": lambda: np.ma.masked_array(Y, np.arange(ROWS) == 5),
    "sparse column": lambda: sparse.csr_array(Y[:, None]),
    "sparse vector": lambda: sparse.coo_array(Y),
    "all missing": lambda: np.full(ROWS, np.nan),
    "multi-index": lambda: pd.MultiIndex.from_arrays([Y, Y]),
    "arrow": lambda: pa.array([None, *Y[1:].tolist()]),
}
CELLS = {
    "complex": lambda: two(1j, 2j),
    "bytes": lambda: two(b"\xff", b"b"),
    "dicts": lambda: two({"k": 1}, {"k": 2}),
    "sets": lambda: two({1}, {1, 2}),
    "a late list": lambda: two([1, 2], "a"),
    "tuples of lists": lambda: two(([1], [2]), 0),
    "mixed": lambda: two(1, "a"),
    "unordered": lambda: two(1, dt.date(2020, 1, 1)),
    "enums": lambda: two(Colour.RED, Colour.BLUE),
    "intervals": lambda: pd.Series(pd.cut(Y, 2)),
    "infinite": lambda: two(0.0, np.inf),
    "huge floats": lambda: two(-1.7e308, 1.7e308),
    "huge integers": lambda: two(1, 10**400),
    "tiny": lambda: two(1e-40, 1e-320),
    "half floats": lambda: two(0, 1).astype(np.float16),
    "decimals": lambda: two(Decimal("0.5"), Decimal(2)),
    "dates": lambda: two(pd.Timestamp(0), pd.Timestamp(1)),
    "zoned dates": lambda: two(pd.Timestamp(0, tz="UTC"), pd.Timestamp("2020-01-01", tz="Asia/Tokyo")),
    "durations": lambda: two(pd.Timedelta(1, "D"), pd.Timedelta(2, "D")),
    "periods": lambda: two(pd.Period("2020-01"), pd.Period("2020-02")),
    "huge strings": lambda: two(HUGE, HUGE + "y"),
    "surrogates": lambda: pd.Series(["\ud800" if one else "\0" for one in Y], dtype=object),
    "blanks": lambda: two("", " "),
    "constant": lambda: two(1, 1),
    "nullable": lambda: two(True, False).astype("boolean").mask(np.arange(ROWS) == 1),
    "sparse series": lambda: two(0, 1).astype(pd.SparseDtype(int, 0)),
    "arrow lists": lambda: two([1], [1, 2]).astype(pd.ArrowDtype(pa.list_(pa.int64()))),
}
TABLES = {
    "twice a name": lambda: FRAME.set_axis(["a", "a"], axis=1),
    "odd names": lambda: FRAME.set_axis([1, "1"], axis=1),
    "mixed names": lambda: FRAME.set_axis([None, HUGE], axis=1),
    "levels of names": lambda: FRAME.set_axis(pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), axis=1),
    "levels of rows": lambda: column(two("1", "2")).set_axis(pd.MultiIndex.from_arrays([Y, Y])),
    "rare flag": lambda: column(np.arange(ROWS) < 1).assign(b=0),
    "complex and sparse": lambda: sparse.csr_array(X * 1j),
    "sparse zeros": lambda: sparse.csr_array((ROWS, 2_000)),
    "matrix": lambda: np.asmatrix(X),
    "arrow table": lambda: pa.table(FRAME),
    "huge": lambda: X * 1e300,
    **{f"column of {name}": lambda make=make: column(make()) for name, make in CELLS.items()},
}
VALUES = SHAPES | CELLS
SETTINGS = [None, "x", HUGE, -1, 1.5, np.nan, 1j, [], [[0, 1]], {"a": 1}, np.ones(3), object()]


def answers_or_refuses(call):
    try:
        call()
    except demur.InputError as error:
        assert len(str(error)) < LONGEST_MESSAGE


def blend(**options):
    return demur.NoiseAwareClassifier(**{"cv": 2, "n_jobs": 1, "random_state": 0} | options)


CLASSIFIERS = {
    "blend": lambda: blend(noise=None),
    "wrapped": lambda: blend(estimator=LogisticRegression(), noise=None),
    "svc": lambda: demur.NoiseAwareSVC(noise=None, C=1.0, gamma=1.0, cv=2, n_jobs=1),
    "reject": lambda: demur.RejectSVC(noise=None, alpha=0.1, threshold=0.5, n_jobs=1),
}


@pytest.fixture(scope="module", params=CLASSIFIERS)
def fitted(request):
    return CLASSIFIERS[request.param]().fit(FRAME, Y)


@pytest.mark.parametrize("name", SHAPES | TABLES)
def test_odd_features_to_predict(fitted, name):
    answers_or_refuses(lambda: fitted.predict((SHAPES | TABLES)[name]()))


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES | TABLES)
@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_odd_features_to_fit(classifier, name):
    make = (SHAPES | TABLES)[name]
    answers_or_refuses(lambda: CLASSIFIERS[classifier]().fit(make(), Y).predict(make()))


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES | TABLES)
def test_odd_features_to_audit(name):
    make = (SHAPES | TABLES)[name]
    answers_or_refuses(lambda: demur.estimate_noise(make(), Y, cv=2, n_jobs=1))
    answers_or_refuses(lambda: demur.estimate_noise(make(), Y, cv=2, n_jobs=1, scorer=LogisticRegression()))
    answers_or_refuses(lambda: demur.mixture_proportion(make(), FRAME, scorer=LogisticRegression(), n_jobs=1))


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("classifier", ["wrapped", "svc", "reject"])
def test_odd_labels_to_fit(classifier, name):
    answers_or_refuses(lambda: CLASSIFIERS[classifier]().fit(X, VALUES[name]()).predict(X))


@pytest.mark.parametrize("name", VALUES)
def test_odd_labels_and_scores_to_audit(name):
    answers_or_refuses(lambda: str(demur.estimate_noise_from_scores(SCORES, VALUES[name]())))
    answers_or_refuses(lambda: demur.estimate_noise_from_scores(VALUES[name](), Y))


@pytest.mark.slow
@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("argument", ["groups", "sample_weight", "true_labels", "by", "trusted_labels"])
def test_odd_values_for_each_row(argument, name):
    answers_or_refuses(lambda: demur.estimate_noise_from_scores(SCORES, Y, **{argument: VALUES[name]()}))


@pytest.mark.parametrize("name", VALUES)
def test_odd_values_to_evaluate(name):
    make = VALUES[name]
    answers_or_refuses(lambda: str(demur.evaluate(make(), make(), noise=None)))
    answers_or_refuses(lambda: demur.evaluate(Y, make(), noise=NOISE))
    for argument in ("scores", "abstained", "sample_weight"):
        answers_or_refuses(lambda argument=argument: demur.evaluate(Y, Y, noise=None, **{argument: make()}))


CALLS = {
    "audit": lambda **one: demur.estimate_noise(X, Y, **{"scorer": LogisticRegression(), "cv": 2, "n_jobs": 1} | one),
    "fit": lambda **one: blend(**{"estimator": LogisticRegression(), "noise": None} | one).fit(X, Y),
    "evaluate": lambda **one: demur.evaluate(Y, Y, **{"noise": None} | one),
}
ARGUMENTS = {
    "audit": ["method", "scorer", "cv", "confidence", "random_state", "n_jobs"],
    "fit": ["estimator", "noise", "reject_cost", "rule", "class_prior"],
    "evaluate": ["noise", "pos_label", "average", "reject_cost", "error_costs", "confidence"],
}


@pytest.mark.parametrize(("call", "argument"), [(call, name) for call, names in ARGUMENTS.items() for name in names])
def test_odd_settings(call, argument):
    for value in SETTINGS:
        answers_or_refuses(lambda value=value: CALLS[call](**{argument: value}))
