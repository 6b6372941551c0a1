"""Many small classes: pooled rates and flags, twin labels, and a review that learns pairs and names."""

import json
from contextlib import suppress
from itertools import count

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from simulated import assert_coverage
from sklearn.metrics import f1_score

import demur
from demur._core.rows import Block
from demur.cli import main
from demur.noise.calibration import fit_stack_and_noise
from demur.noise.rates.pooled import fit_mixture
from demur.review import mistakes
from demur.survey.logit import ConditionalLogit

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


def table(classes, rows, seed, *, spread=1.0):
    """Gaussian classes of unequal sizes: the features, the true classes, their exact probabilities and the centres."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(rows, 3 * rows // 2 + 1, classes)
    true = rng.permutation(np.repeat(np.arange(classes), sizes))
    centres = spread * rng.normal(size=(classes, 16))
    X = centres[true] + rng.normal(size=(len(true), 16))
    return X, true, softmax(np.log(sizes) - cdist(X, centres, "sqeuclidean") / 2, axis=1), centres


def at_random(true, share, seed):
    rng = np.random.default_rng([seed, 1])
    return np.where(rng.random(len(true)) < share, rng.permutation(true), true)


def to_neighbour(true, centres, share, seed):
    rng = np.random.default_rng([seed, 2])
    rates = rng.uniform(0, 2 * share, len(centres))
    neighbour = cdist(centres, centres).argsort(axis=1)[:, 1]
    return np.where(rng.random(len(true)) < rates[true], neighbour[true], true)


def mixture_of(scores, given):
    rows = Block(position=np.arange(len(given)), given=given, scores=scores, weight=np.ones(len(given)))
    return fit_mixture(rows, np.bincount(given, minlength=scores.shape[1]) / len(given), rows=len(given))


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr("demur.noise.rates.derived_figures._MOST_DRAWS", 100)


@pytest.mark.parametrize(("classes", "rows"), [(40, 25), (80, 5)])
def test_wrong_labels_are_flagged_and_counted(classes, rows):
    _, true, scores, _ = table(classes, rows, 0)
    given = at_random(true, 0.12, 0)
    found = demur.estimate_noise_from_scores(scores, given, random_state=0)
    share = np.mean(given != true)
    assert f1_score(given != true, found.flagged) > 0.85
    assert found.wrong_share == pytest.approx(share, abs=0.03)
    assert share / 2 < found.wrong_share_interval[0] <= share <= found.wrong_share_interval[1]


def test_mistakes_between_neighbours_are_flagged():
    _, true, scores, centres = table(40, 25, 1)
    given = to_neighbour(true, centres, 0.15, 1)
    assert f1_score(given != true, demur.estimate_noise_from_scores(scores, given, random_state=0).flagged) > 0.7


@pytest.mark.parametrize(("rows", "spread"), [(25, 0.6), (5, 0.6), (5, 1.0)])
def test_overlap_is_not_flagged(rows, spread):
    _, true, scores, _ = table(50, rows, 2, spread=spread)
    found = demur.estimate_noise_from_scores(scores, true, random_state=0)
    assert found.disagreement > 0.05
    assert found.flagged.mean() < 0.003
    assert found.wrong_share_interval[0] == 0
    assert (found.flip_rates_interval[:, 0] == 0).all()
    assert "tiny_class" not in {notice.code for notice in found.warnings}


def test_clean_tables_seldom_seem_noisy():
    def is_quiet(seed):
        _, true, scores, _ = table(30, 10, seed, spread=0.7)
        return not mixture_of(scores, true).has_noise

    assert_coverage(map(is_quiet, count()))


def test_the_pooled_share_has_an_honest_error():
    def holds(seed):
        _, true, scores, _ = table(30, 20, seed)
        mixture = mixture_of(scores, at_random(true, 0.1, seed))
        return abs(mixture.total - 0.1) < 1.96 * mixture.error(stray=1, near=1)

    assert_coverage(map(holds, count()))


def test_trusted_labels_are_never_flagged():
    _, true, scores, _ = table(30, 20, 3)
    given = at_random(true, 0.15, 3)
    given = np.where(given < 3, true, given)
    found = demur.estimate_noise_from_scores(scores, given, trusted_labels=[0, 1, 2], random_state=0)
    assert found.flagged.any()
    assert not found.flagged[given < 3].any()
    assert found.contamination[:3] == pytest.approx(0, abs=1e-9)


def test_scores_without_signal_measure_nothing():
    _, true, scores, _ = table(30, 6, 4)
    found = demur.estimate_noise_from_scores(np.random.default_rng(0).permutation(scores), true, random_state=0)
    assert found.measured.mean() < 0.1
    assert not found.flagged.any()


def test_a_small_class_beside_a_large_one_is_not_taken_for_swapped():
    rng = np.random.default_rng(0)
    true = np.repeat(np.arange(60), [200, 10, *[30] * 58])
    logits = 6 * np.eye(60)[true] + rng.normal(size=(len(true), 60))
    logits[true == 0, :2] = rng.normal([8, 7], size=(200, 2))
    logits[true == 1, :2] = rng.normal([9, 6], size=(10, 2))
    assert demur.estimate_noise_from_scores(softmax(logits, axis=1), true, random_state=0).measured.all()


def test_a_tight_small_class_is_not_taken_for_copies():
    X, true, _, _ = table(210, 4, 6, spread=4)
    found = demur.estimate_noise(X, true, random_state=0)
    assert found.disagreement < 0.02
    assert found.flagged.mean() < 0.003


def test_the_scorer_fits_one_share_of_fresh_labels():
    _, true, scores, _ = table(30, 30, 5)
    logits = np.log(scores.T + 1e-12)[None]
    stack = fit_stack_and_noise(logits, at_random(true, 0.25, 5), np.ones(len(true)), np.ones((30, 30), dtype=bool))
    assert np.diag(stack.flip_matrix) == pytest.approx(0.76, abs=0.04)


@pytest.fixture(scope="module")
def with_twins():
    """One class has two labels. Two others overlap, and one label is given at random."""
    rng = np.random.default_rng(0)
    centres = 6 * np.eye(5)
    centres[2] = centres[1] + [0, 0, 1.5, 0, 0]
    true = np.repeat(np.arange(5), [120, 60, 60, 60, 60])
    given = np.array(["refund", "fee", "charge", "card", "login"], dtype=object)[true]
    given[(true == 0) & (rng.random(len(true)) < 0.3)] = "<money back>"
    given[rng.random(len(true)) < 0.05] = "misc"
    return pd.DataFrame(centres[true] + rng.normal(size=(len(true), 5))).add_prefix("x").assign(label=given)


def test_twin_labels_are_reported(with_twins, tmp_path, capsys, monkeypatch):
    with_twins.to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["demur", "audit", "t.csv", "--label", "label", "--out", "audit"])
    with suppress(SystemExit):
        main()
    assert "may be one class" in " ".join(capsys.readouterr().out.split())
    (pair,) = json.loads((tmp_path / "audit" / "summary.json").read_text())["twin_classes"]
    assert (pair["first"], pair["second"]) == ("<money back>", "refund")
    assert pair["rows"] == with_twins["label"].isin(["<money back>", "refund"]).sum()
    page = (tmp_path / "audit" / "report.html").read_text(encoding="utf-8")
    assert "&lt;money back&gt;" in page.partition('id="twins"')[2].partition("</section>")[0]
    found = demur.open_audit(tmp_path / "audit").estimate
    assert found.twin_classes.to_dict("records") == [pair]
    assert "may be one class" in " ".join(str(found).split())


def test_scores_without_signal_find_no_twins():
    rng = np.random.default_rng(0)
    given = rng.choice(3, 600, p=[0.6, 0.3, 0.1])
    found = demur.estimate_noise_from_scores(rng.dirichlet([60, 30, 10], 600), given, random_state=0)
    assert found.twin_classes.empty


def test_a_fit_in_the_span_of_the_examples_is_the_whole_fit(monkeypatch):
    monkeypatch.setattr(mistakes, "_LEAST_SQUARE", 1e-9)
    rng = np.random.default_rng(0)
    covariates, case, targets = rng.normal(size=(8, 6, 1)), rng.normal(size=(8, 11)), np.eye(6)[rng.integers(6, size=8)]
    scales = np.r_[1, np.full(10, mistakes._SCALE_OF_MANY_PAIRS)]
    basis = mistakes.case_basis(case, 5)
    whole = ConditionalLogit.guess(1, 11, np.zeros(6)).fitted(covariates, case * scales, targets)
    within = ConditionalLogit.guess(1, 8, np.zeros(6)).fitted(covariates, case @ basis, targets)
    assert basis @ within.case_coefficients == pytest.approx(scales[:, None] * whole.case_coefficients, abs=0.01)


def reviewed(review, true, *, rounds=2, size=50):
    for _ in range(rounds):
        rows = review.ask(size)
        review.answer(rows, true[rows])
    return review


def test_a_review_learns_which_of_many_classes_are_confused(tmp_path):
    """The scores have learned the labeller's habit, so only the answers can show it."""
    rng = np.random.default_rng(0)
    true = rng.permutation(np.repeat(np.arange(60), [150, 15, *[12] * 58]))
    given = np.where((true == 0) & (np.arange(len(true)) % 20 > 0), 1, true)
    given = np.where(true == 1, 2, given)
    scores = softmax(6 * np.eye(60)[given] + rng.normal(size=(len(true), 60)), axis=1)
    review = reviewed(demur.Review(None, given, scores=scores, checkers_right=True, random_state=0), true)
    assert (review.labels[given == 1] == 0).all()
    demur.save(review, tmp_path / "review.demur")
    assert (demur.load(tmp_path / "review.demur").labels == review.labels).all()


def test_a_review_reads_the_names_of_many_classes(tmp_path):
    """Each text has its class's name, which the scores have missed. Most classes get too few answers to learn from."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("abcdefghij"), 6)) for _ in range(160)])
    names = np.char.add(words[:80], "_case").astype(object)
    true = rng.permutation(np.repeat(np.arange(80), 5))
    X = pd.DataFrame({"text": [" ".join([words[k], *rng.choice(words[80:], 6)]) for k in true]})
    given = np.where(np.arange(len(true)) < 200, true, rng.permutation(true))
    given[np.unique(true, return_index=True)[1]] = np.arange(80)
    scores = rng.dirichlet(np.full(80, 50), len(true))

    def done(classes):
        scored = pd.DataFrame(scores, columns=classes)
        review = demur.Review(X, classes[given], scores=scored, checkers_right=True, random_state=0)
        return reviewed(review, classes[true], rounds=1, size=60)

    by_name = done(names)
    assert np.sum(by_name.labels != names[true]) < np.sum(done(np.arange(80)).labels != true) / 3
    demur.save(by_name, tmp_path / "review.demur")
    again = reviewed(demur.load(tmp_path / "review.demur"), names[true], rounds=1, size=10)
    assert (again.labels == reviewed(by_name, names[true], rounds=1, size=10).labels).all()
