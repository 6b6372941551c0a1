"""What `evaluate`, `train`, `predict` and `unmix` show."""

import math
from collections.abc import Iterator
from itertools import islice

from demur._core.printout import BLANK, Json, Paragraph, Piece, TextTable
from demur._core.text import percent
from demur.classifiers.shares.estimator import share_table
from demur.classifiers.shares.unmixing import footing_of, sample_table
from demur.metrics.expected_errors import ExpectedErrors
from demur.metrics.results import assumptions, class_table, headline, measure_table, standing
from demur.report.json_outputs import evaluation_json, prediction_json, training_json, unmixing_json
from demur.report.outcomes import EvaluationOutcome, PredictionOutcome, TrainingOutcome, UnmixingOutcome

_MOST_CLASSES_EVALUATED = 30  # they have a table of their own
_MOST_CLASSES_TRAINED = 12  # they share a table with the overall figures


def evaluation_printout(outcome: EvaluationOutcome, *, as_json: bool) -> Iterator[Piece]:
    if as_json:
        yield Paragraph(outcome.origin.sentence, aside=True)
        yield Json(evaluation_json(outcome))
    else:
        yield from _evaluation(outcome)
    yield from outcome.warnings


def training_printout(outcome: TrainingOutcome, *, as_json: bool) -> Iterator[Piece]:
    if as_json:
        yield Json(training_json(outcome))
        yield from outcome.warnings
    else:
        yield from _training(outcome)
        yield from (notice for notice in outcome.warnings if notice.code != "rule_not_met")  # the text leads with it


def prediction_printout(outcome: PredictionOutcome, *, as_json: bool) -> Iterator[Piece]:
    if as_json:
        yield Json(prediction_json(outcome))
    else:
        yield from _prediction(outcome)
    yield from dict.fromkeys(outcome.warnings)


def unmixing_printout(outcome: UnmixingOutcome, *, as_json: bool) -> Iterator[Piece]:
    if as_json:
        yield Json(unmixing_json(outcome))
    else:
        yield Paragraph("Each file's share of two classes.", bold=True)
        yield from (BLANK, TextTable.of(sample_table(outcome.mixed)), BLANK, Paragraph(footing_of(outcome.mixed)))
        saved = f"Saved {outcome.out}. Next: demur predict {outcome.out} FILE --out predictions.csv"
        yield from (BLANK, Paragraph(saved if outcome.out else "Add --out MODEL to save a classifier of the two."))
    yield from outcome.warnings


def _prediction(outcome: PredictionOutcome) -> Iterator[Piece]:
    if outcome.shares is not None:
        yield Paragraph(f"Each class's share of the {outcome.rows:,} rows.", bold=True)
        yield from (BLANK, TextTable.of(share_table(outcome.shares)), BLANK, Paragraph(outcome.shares.footing))
    if outcome.out is not None:
        guesses = " There, the prediction is only a guess." if outcome.abstained else ""
        yield Paragraph(
            f"Wrote {outcome.rows:,} rows to {outcome.out}. The model abstained on {outcome.abstained:,}.{guesses}"
        )


def _evaluation(outcome: EvaluationOutcome) -> Iterator[Piece]:
    judged = outcome.judged
    yield Paragraph(headline(judged), bold=True)
    yield from (BLANK, TextTable.of(measure_table(judged)))
    yield from (BLANK, TextTable.of(class_table(judged).head(_MOST_CLASSES_EVALUATED)))
    if len(judged.classes) > _MOST_CLASSES_EVALUATED:
        yield Paragraph(f"--json has all {len(judged.classes):,} classes.")
    if "precision" not in judged.measures:
        yield Paragraph("Name a --positive class to get its precision, recall and F1 among the measures.")
    if outcome.compared is not None:
        yield from (BLANK, Paragraph(f"{headline(outcome.compared)} A is --prediction, and B is --against.", bold=True))
        yield from (BLANK, TextTable.of(measure_table(outcome.compared)))
    yield from (BLANK, Paragraph(f"{outcome.origin.sentence} {assumptions(judged)}"))


def _training(outcome: TrainingOutcome) -> Iterator[Piece]:
    judged = outcome.judged
    words = standing(judged)
    if not outcome.met:
        yield from (Paragraph(f"The cap cannot be met. {outcome.statement}", bold=True), BLANK)
    subject = f"Errors {words.phrase}" if words.caveat else f"What to expect {words.phrase}"
    yield Paragraph(f"{subject}, from cross-validation on {judged.rows:,} rows. {words.caveat}".strip(), bold=True)
    yield BLANK
    yield from _expected_errors(outcome.expected, judged.confidence, column=words.column)
    yield BLANK
    if outcome.met:
        yield Paragraph(f"Rule: {outcome.statement}")
    yield Paragraph(assumptions(judged))
    if words.is_corrected:
        yield Paragraph("The uncorrected figures take the given labels as right.")
    yield from (BLANK, Paragraph(f"Saved {outcome.out}. Next: demur predict {outcome.out} FILE --out predictions.csv"))


def _expected_errors(expected: ExpectedErrors, confidence: float, *, column: str) -> Iterator[Piece]:
    measures = {"error among answered cases": expected.error, "abstention rate": expected.abstention_rate}
    for label, error in islice(expected.by_class.items(), _MOST_CLASSES_TRAINED):
        measures[f"error on {label!r}"] = error
    rows = [
        [name, percent(one.value), f"{percent(one.low)} to {percent(one.high)}", percent(one.uncorrected)]
        for name, one in measures.items()
        if not math.isnan(one.value)
    ]
    yield TextTable(["", column, f"{100 * confidence:g}% interval", "uncorrected"], rows)
    if len(expected.by_class) > _MOST_CLASSES_TRAINED:
        yield Paragraph(f"--json has all {len(expected.by_class):,} classes.")
    if 0 < expected.abstention_rate.value < 1:
        yield Paragraph("A class's error also counts answered cases only, and a class with none is left out.")
    if expected.at_class_prior is not None:
        shown = {name: "n/a" if share is None else percent(share) for name, share in expected.at_class_prior.items()}
        yield Paragraph(
            "These are for the training rows' mix of classes. At --class-prior, the error comes to "
            f"{shown['error']} and the abstention rate to {shown['abstention_rate']}."
        )
