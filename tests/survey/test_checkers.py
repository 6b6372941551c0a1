"""Answers as evidence, on plain arrays, against exact values and planted slips; and the log that keeps them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize
from scipy.special import logit
from scipy.stats import beta

from demur._core.labels import MISSING, UNSURE
from demur.survey import checkers
from demur.survey.checkers import Evidence, Skill, Verdicts, Weighing, accuracy_table, fit_skill
from demur.survey.looks import Answer, Looks

NEVER = -50.0  # as a logit
ALWAYS = 50.0
OTHER = 3


def one_row(*answers, sure=MISSING):
    """Of three classes, with the first as its label. Each answer is by a checker of its own."""
    return Evidence(
        given=np.array([0]),
        scores=np.array([[0.6, 0.3, 0.1]]),
        difficulty=np.zeros(1),
        sure=np.array([sure]),
        row=np.zeros(len(answers), dtype=int),
        checker=np.arange(len(answers)),
        answer=np.array(answers),
    )


def skill_of(*rates, lure=NEVER):
    by_checker = logit(np.array(rates) / checkers._MOST_SLIPS)
    return Skill(overall=0.0, by_checker=by_checker, by_outcome=np.zeros(4), by_difficulty=0.0, lure=lure)


@pytest.mark.parametrize(
    ("answers", "skill", "exact"),
    [
        ([1], skill_of(0.1), [0.05, 0.9, 0.05, 0]),
        ([1, 1], skill_of(0.1, 0.2), [0.05 * 0.1, 0.9 * 0.8, 0.05 * 0.1, 0]),
        ([0, 1], skill_of(0.1, 0.2), [0.9 * 0.1, 0.05 * 0.8, 0.05 * 0.1, 0]),
        ([OTHER], skill_of(0.3), [0.1, 0.1, 0.1, 0.7]),
        ([1], skill_of(0.1, lure=ALWAYS), [0.1 * 0.3 / 0.4, 0.9, 0.1 * 0.3 / 0.9, 0]),
        ([1], skill_of(0.1, lure=0), [0.1 * (0.3 / 0.4 + 0.5) / 2, 0.9, 0.1 * (0.3 / 0.9 + 0.5) / 2, 0]),
    ],
    ids=["one", "agreeing", "differing", "other", "lured", "half lured"],
)
def test_the_likelihood_of_a_rows_answers(answers, skill, exact):
    assert_allclose(np.exp(skill.log_likelihood(one_row(*answers))), [exact], atol=1e-6)


def test_the_chances_of_all_answers_sum_to_one():
    evidence = replace(one_row(0, 1, 2, OTHER), checker=np.zeros(4, dtype=int), difficulty=np.array([0.2]))
    skill = replace(skill_of(0.2, lure=0.5), by_outcome=np.array([0.5, 0, -1, 0.2]), by_difficulty=3.0)
    slips = skill.slips(evidence)
    assert_allclose(np.where(evidence.is_answer, 1 - slips, slips * skill.destinations(evidence)).sum(axis=0), 1)


def test_a_sure_outcome_outweighs_any_answers():
    assert_allclose(skill_of(0.01, 0.01, 0.01).likelihood(one_row(1, 1, 1, sure=2)), [[0, 0, 1, 0]])


@pytest.mark.parametrize("draw_weight", [0, 10], ids=["picked", "drawn"])
def test_with_a_known_slip_rate_and_model_the_posterior_is_by_bayes_rule(monkeypatch, draw_weight):
    for name, value in {"_SLIPS": 0.0, "_SHIFTS": 0.0, "_UNSEEN_MISTAKES": 0.0, "_UNSEEN_PRIOR": 1.0}.items():
        monkeypatch.setattr(checkers, name, np.array([value]))
    monkeypatch.setattr(checkers, "fit_skill", lambda *_: skill_of(0.1))
    predicted = np.array([[0.8, 0.15, 0.05, 0]])
    verdicts = Weighing(one_row(1), predicted, np.array([draw_weight])).verdicts(seed=0)
    joint = np.array([0.8 * 0.05, 0.15 * 0.9, 0.05 * 0.05, 0])
    assert_allclose(verdicts.posterior, [joint / joint.sum()], atol=1e-5)
    assert_allclose(
        np.bincount(verdicts.imputed[:, 0], minlength=4) / checkers.IMPUTATIONS, joint / joint.sum(), 0, 0.1
    )


def planted(rates, rows):
    """Every checker answers every row. It gives the evidence, a calibrated model's predictions, and the truth."""
    rng = np.random.default_rng(0)
    scores = rng.dirichlet([1.0, 0.6, 0.3], rows)
    true = rng.multinomial(1, scores).argmax(axis=1)
    row, checker = np.divmod(np.arange(rows * len(rates)), len(rates))
    is_slip = rng.random(len(row)) < np.array(rates)[checker]
    evidence = Evidence(
        given=scores.argmax(axis=1),
        scores=scores,
        difficulty=scores.max(axis=1).mean() - scores.max(axis=1),
        sure=np.full(rows, MISSING),
        row=row,
        checker=checker,
        answer=(true[row] + is_slip * rng.integers(1, 3, len(row))) % 3,
    )
    return evidence, np.column_stack([scores, np.zeros(rows)]), true


@pytest.mark.parametrize("is_mixed", [False, True], ids=["classes only", "other and sure rows"])
def test_the_gradient_is_that_of_the_loss(monkeypatch, is_mixed):
    evidence, predicted, true = planted([0.05, 0.3], rows=40)
    if is_mixed:
        answer = np.where(np.arange(80) % 9, evidence.answer, OTHER)
        evidence = replace(evidence, answer=answer, sure=np.where(np.arange(40) % 5, MISSING, true))
        predicted = 0.96 * predicted + 0.01
    searches = []

    def recorded(objective, start, **options):
        searches.append((objective, start))
        return minimize(objective, start, **options)

    monkeypatch.setattr(checkers, "minimize", recorded)
    fit_skill(evidence, predicted)
    ((objective, start),) = searches
    point = np.random.default_rng(0).normal(size=len(start))
    assert_allclose(objective(point)[1], approx_fprime(point, lambda at: objective(at)[0], 1e-6), atol=1e-3)


@pytest.mark.parametrize("power", [1, 3], ids=["calibrated model", "model that is too sure"])
def test_planted_slip_rates_are_recovered(power):
    rates = [0.02, 0.1, 0.3]
    evidence, predicted, true = planted(rates, rows=1_000)
    predicted = predicted**power / (predicted**power).sum(axis=1, keepdims=True)
    slips = fit_skill(evidence, predicted).slips(evidence)[np.arange(3_000), true[evidence.row]]
    assert_allclose(slips.reshape(-1, 3).mean(axis=0), rates, atol=0.03)


def test_against_sure_outcomes_an_accuracy_is_a_binomial_share():
    evidence, _, true = planted([0.1, 0.3], rows=1_000)
    table = accuracy_table(evidence, Verdicts.of_sure(true, 4), ["ana", "ben"], 0.95)
    share = (evidence.answer.reshape(-1, 2) == true[:, None]).mean(axis=0)
    margin = 1.96 * np.sqrt(share * (1 - share) / 1_000)
    assert table["answers"].to_dict() == {"ana": 1_000, "ben": 1_000}
    assert_allclose(table[["low", "accuracy", "high"]].T, [share - margin, share, share + margin], atol=0.004)


def test_a_checker_with_no_slip_in_200_answers_may_still_slip_on_one_in_a_hundred():
    evidence, _, true = planted([0.0], rows=200)
    (low,) = accuracy_table(evidence, Verdicts.of_sure(true, 4), ["ana"], 0.95)["low"]
    assert low == pytest.approx(beta.ppf(0.025, 200.5, 0.5), abs=0.003)


def answers_by(names, authorities):
    return st.builds(
        Answer,
        position=st.integers(0, 1),
        code=st.sampled_from([0, 1, 2, UNSURE, MISSING]),
        checker=st.sampled_from(names),
        look=st.integers(0, 1),
        authority=st.sampled_from(authorities),
    )


LOGS = st.lists(answers_by(["ana", "ben", None], ["fallible"]) | answers_by(["cy", "dee"], ["right"]), max_size=16)


def standing(answers):
    return {answer for kept in Looks(answers=tuple(answers)).standing.values() for answer in kept}


@given(LOGS)
def test_nobodys_answer_removes_anothers(log):
    for name in {answer.checker for answer in log}:
        own = [answer for answer in log if answer.checker == name]
        assert {answer for answer in standing(log) if answer.checker == name} == standing(own)


@given(LOGS)
def test_the_order_of_different_checkers_answers_does_not_matter(log):
    in_turn = sorted(log, key=lambda answer: answer.checker or "")
    one, other = Looks(answers=tuple(log)), Looks(answers=tuple(in_turn))
    assert standing(log) == standing(in_turn)
    assert one.sure == other.sure
    assert {row: code == UNSURE for row, code in one.outcomes.items()} == {
        row: code == UNSURE for row, code in other.outcomes.items()
    }


@given(LOGS, LOGS)
def test_a_final_answer_stands_and_removes_no_other(before, after):
    final = Answer(0, 2, "ana", authority="final")
    assert Looks(answers=(*before, final, *after)).outcomes[0] == 2
    assert standing([*before, final, *after]) == standing([*before, *after]) | {final}
