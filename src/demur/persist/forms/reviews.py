"""The saved form of a review. K is the number of classes.

review
    The audit: `findings`, with its rows; `design` (rows, columns), the encoded features, or null; and `items` (rows,),
    the first row that is the same item as each. The log, with a value for each entry: `asked`, a position; `purposes`,
    each "measure", "fix", "plan" or "known"; and `probabilities` of being drawn. The answers: `answered`, sorted
    positions, and `answers`, each a class code, K for none of the classes or -2 for unsure. `budget` (or null); `seed`.
    What was learned, which holds until the answers next change: `model`, a mistake-model or row-posteriors;
    `least_lead`, by which a class must beat the given label to replace it; and `cross_fitted` (rows, K + 1), with a row
    for each that has a class or K as its own or its item's answer, in order of position.
"""

from typing import Any

import numpy as np

from demur._core.labels import MISSING, UNSURE
from demur._core.rows import Block
from demur.noise.check.mistakes import Mistakes
from demur.noise.check.reviewed import RowPosteriors
from demur.noise.estimate import NoiseEstimate
from demur.persist.forms.checks import are_codes, is_model_of
from demur.persist.record import Form, Record
from demur.review import engine
from demur.review.asks import PURPOSES, Ask
from demur.review.candidates import Candidates
from demur.review.learning import Learned
from demur.review.public import Review, ReviewState, progress_of, review_of, state_of


def _write_review(review: Review) -> dict[str, Any]:
    state = state_of(review)
    learned = progress_of(review).learned
    answered = sorted(state.answers)
    return {
        "findings": state.candidates.findings,
        "design": state.candidates.design,
        "items": state.candidates.items,
        "asked": np.array([ask.position for ask in state.asks], dtype=int),
        "purposes": [ask.purpose for ask in state.asks],
        "probabilities": np.array([ask.probability for ask in state.asks], dtype=float),
        "answered": np.array(answered, dtype=int),
        "answers": np.array([state.answers[position] for position in answered], dtype=int),
        "budget": state.budget,
        "seed": state.seed,
        "model": learned.model,
        "least_lead": learned.lead,
        "cross_fitted": learned.cross_fitted,
    }


def _read_review(record: Record) -> Review:
    candidates = _candidates(record)
    rows, classes = candidates.rows.scores.shape
    asks = _asks(record, rows)
    answers = _answers(record, candidates)
    model = record.part("model", Mistakes | RowPosteriors)
    record.require(is_model_of(model, classes), "model")
    record.require(isinstance(model, Mistakes) or len(model.probabilities) == rows, "model")
    decided = int((candidates.with_copies(candidates.own_answers(answers)) >= 0).sum())
    learned = Learned(
        model=model,
        lead=record.part("least_lead", float),
        cross_fitted=record.array("cross_fitted", decided, classes + 1),
    )
    budget = record.part("budget", int | None)
    state = ReviewState(candidates=candidates, asks=asks, answers=answers, budget=budget, seed=record.part("seed", int))
    return review_of(state, engine.refit(candidates, asks, answers, learned=learned))


def _candidates(record: Record) -> Candidates:
    findings = record.part("findings", NoiseEstimate)
    record.require(isinstance(findings._rows, Block), "findings")
    rows = len(findings._rows)
    items = record.array("items", rows)
    record.require(are_codes(items, least=0, most=rows - 1) and np.array_equal(items[items], items), "items")
    design = None if record["design"] is None else record.array("design", rows, None)
    return Candidates.of_design(findings, design, items=items)


def _asks(record: Record, rows: int) -> tuple[Ask, ...]:
    asked = record.array("asked", None)
    record.require(are_codes(asked, least=0, most=rows - 1), "asked")
    purposes = record.parts("purposes", str)
    record.require(len(purposes) == len(asked) and set(purposes) <= set(PURPOSES), "purposes")
    probabilities = record.array("probabilities", len(asked))
    record.require(((probabilities > 0) & (probabilities <= 1)).all(), "probabilities")
    return tuple(
        Ask(position=position, purpose=purpose, probability=probability)
        for position, purpose, probability in zip(asked.tolist(), purposes, probabilities.tolist(), strict=True)
    )


def _answers(record: Record, candidates: Candidates) -> dict[int, int]:
    rows, classes = candidates.rows.scores.shape
    answered = record.array("answered", None)
    record.require(are_codes(answered, least=0, most=rows - 1) and (np.diff(answered) > 0).all(), "answered")
    answers = record.array("answers", len(answered))
    record.require(are_codes(answers, least=UNSURE, most=classes) and MISSING not in answers, "answers")
    return dict(zip(answered.tolist(), answers.tolist(), strict=True))


FORMS: list[Form[Any]] = [Form(kind="review", cls=Review, write=_write_review, read=_read_review)]
