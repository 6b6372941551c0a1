"""`demur evaluate`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

import demur
from demur._core.errors import InputError, listed
from demur.cli import options
from demur.cli.console import log, note, progress, show_result, warn
from demur.cli.options import FileOptions, FitOptions, NoiseOptions, Roles

if TYPE_CHECKING:
    import numpy as np

    from demur._core.summary import Summary
    from demur.cli.inputs.table import LabelledTable
    from demur.metrics.results import Comparison, Evaluation

_MOST_CLASSES_SHOWN = 30


class _Noise(NamedTuple):
    """The noise, and where it came from: as the JSON names that, and in a sentence."""

    found: demur.NoiseModel | demur.NoiseEstimate
    source: str
    origin: str


def evaluate(
    file: options.File,
    *,
    roles: Roles,
    prediction: Annotated[
        str,
        Option(
            "--prediction",
            metavar="COL",
            help="The model's predictions. An empty cell, -1 or NA abstains, but with --tags it is no tags.",
        ),
    ],
    score: Annotated[
        list[str] | None,
        Option("--score", metavar="COL", help="The model's score for the positive class, or once for each class."),
    ] = None,
    positive: options.Positive = None,
    abstained: Annotated[
        str | None, Option("--abstained", metavar="COL", help="True or 1 where the model gave no answer.")
    ] = None,
    against: Annotated[
        str | None, Option("--against", metavar="COL", help="A second model's predictions, to compare with.")
    ] = None,
    known: NoiseOptions,
    estimate_from: Annotated[
        str | None,
        Option(
            "--estimate-from", metavar="WHAT", help="columns or scores.  [default: columns, if the file has others]"
        ),
    ] = None,
    class_prior: Annotated[
        list[str] | None,
        Option("--class-prior", metavar="LABEL=SHARE", help="Measure as if this were a class's true share."),
    ] = None,
    false_positive_rate: Annotated[
        float | None,
        Option("--false-positive-rate", metavar="RATE", help="Add the recall at this rate. Needs --score."),
    ] = None,
    average: Annotated[
        str | None, Option("--average", metavar="NAME", help="binary, macro, weighted or micro.")
    ] = None,
    reject_cost: Annotated[
        float | None, Option("--reject-cost", metavar="D", min=0, help="The price of abstaining; an error costs 1.")
    ] = None,
    without_copies_of: Annotated[
        list[Path] | None,
        Option("--without-copies-of", metavar="FILE", help="Leave out the rows that are in this training file too."),
    ] = None,
    fit: FitOptions,
    reading: FileOptions,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Measure a model, allowing for wrong test labels.

    A checked --audit, --flip-rate or --random-mistakes corrects the figures. Otherwise they are on the given labels,
    and the noise that the other columns or the scores suggest only widens their intervals. Also writes a page: FILE's
    name + -evaluation.html.
    """
    with progress():
        import pandas as pd

        from demur._core.validation import check_share
        from demur.cli.inputs.classes import are_true, positive_class, stated_prior
        from demur.cli.inputs.noise import by_model, cells_to_show, labels_by_model, read_with_noise
        from demur.cli.inputs.table import copies_in, in_terms_of
        from demur.cli.outputs import PageFile
        from demur.report.pages.evaluation import evaluation_file_page
        from demur.tables.reading import stem

        page = PageFile.choose(report, Path(f"{stem(file)}-evaluation.html"), [file, *(without_copies_of or ())])
        roles = replace(roles, prediction=prediction, against=against, abstained=abstained, scores=score or ())
        unfit = {"--score": score, "--positive": positive, "--against": against, "--estimate-from": estimate_from}
        unfit |= {"--class-prior": class_prior, "--average": average, "--trusted": known.trusted}
        rates = {"--false-positive-rate": false_positive_rate, "--reject-cost": reject_cost}
        copies = {"--without-copies-of": without_copies_of}
        roles.check_tags(
            unfit | rates | copies | {"--flip-rate": known.flip_rate, "--random-mistakes": known.random_mistakes}
        )
        _check_options(roles, known, estimate_from, class_prior)
        if roles.tags:
            from demur.cli.tag_models import evaluate_on_tags

            show_result(*evaluate_on_tags(file, roles, known, fit, reading, page=page), as_json=as_json)
            return
        if false_positive_rate is not None:
            check_share("--false-positive-rate", false_positive_rate)
        data, supplied = read_with_noise(
            [file],
            roles,
            known,
            fit,
            reading,
            not_for_votes={"--estimate-from": estimate_from},
            needs_features=bool(without_copies_of)
            or not (known.flip_rate or known.audit or roles.has_votes or estimate_from == "scores"),
        )
        table = data.table
        if (is_by_model := by_model(data, supplied)).any():
            raise labels_by_model(data, is_by_model, "they cannot judge a model")
        warn(table.notices)
        positive = positive_class(positive, data.classes)
        predicted = _predictions(data, prediction)
        rival = None if against is None else _predictions(data, against)
        is_abstained = pd.isna(predicted)
        if abstained is not None:
            is_abstained |= are_true(table, abstained)
        weight = None if roles.weight is None else table.numbers(roles.weight)
        seen = None
        if without_copies_of:
            seen = copies_in(without_copies_of, data, reading)
            weight = ~seen * (1.0 if weight is None else weight)
        prior = stated_prior(class_prior or (), data.classes)
        scores = _scores(data, positive)
        if supplied is None:
            noise = _estimated(data, scores, positive, known, fit, estimate_from)
        else:
            noise = _with_origin(supplied, data, known)

        if seen is not None:
            left_out = f"Left out as copies of training rows: {seen.sum():,} of the {len(seen):,} rows."
            noise = noise._replace(origin=f"{left_out} {noise.origin}")

        log.info("Measuring")
        shared: dict[str, Any] = {
            "noise": noise.found,
            "classes": data.classes,
            "pos_label": positive,
            "average": average,
            "sample_weight": weight,
            "reject_cost": reject_cost,
            "confidence": fit.confidence,
            "random_state": fit.seed,
        }
        with in_terms_of(table):
            judged = demur.evaluate(
                data.y,
                predicted,
                scores=scores,
                abstained=is_abstained,
                class_prior=prior,
                false_positive_rate=false_positive_rate,
                **shared,
            )
            compared = None
            if rival is not None:
                masks = {"abstained_a": is_abstained, "abstained_b": pd.isna(rival)}
                compared = demur.compare(data.y, predicted, rival, **masks, **shared)
        page.write(
            lambda: evaluation_file_page(
                judged,
                compared=compared,
                noise=noise.found,
                origin=noise.origin,
                warnings=table.notices,
                title=file.name,
                cells=cells_to_show(data, noise.found),
            )
        )
    if as_json:
        note(noise.origin)
    content = _json(judged, compared, noise) | {"copies_left_out": None if seen is None else int(seen.sum())}
    show_result(_summaries(judged, compared, noise), content, as_json=as_json)


def _check_options(roles: Roles, known: NoiseOptions, estimate_from: str | None, class_prior: list[str] | None) -> None:
    if roles.label is None and not (roles.has_votes or roles.tags):
        raise InputError(
            "Name the column of labels (--label COL), of tags (--tags COL), or each annotator's (--votes COL)."
        )
    for_estimating = {"--estimate-from": estimate_from, "--group": roles.group, "--true-labels": roles.true_labels}
    known.check(sources={}, for_estimating=for_estimating)
    if estimate_from not in (None, "columns", "scores"):
        raise InputError(f"--estimate-from must be 'columns' or 'scores', not {estimate_from!r}.")
    if class_prior and roles.against:
        raise InputError("--against compares the models on these rows' own mix of classes. Leave out --class-prior.")


def _predictions(data: LabelledTable, column: str) -> np.ndarray:
    """None where the model gave no answer. With --classes, that is wherever it names none of them."""
    from demur._core.cells.spellings import match_labels
    from demur.cli.inputs.classes import classes_in

    if data.roles.class_names is None:
        return classes_in(data.table, column, data.classes)
    return match_labels(data.table.cells_of(column), data.classes)[0]


def _scores(data: LabelledTable, positive: str | None) -> np.ndarray | None:
    """A column for each class, or the positive class's score."""
    from demur.cli.inputs.classes import score_of_positive, scores_by_class

    names = data.roles.scores
    if not names:
        return None
    if len(names) == len(data.classes):
        return scores_by_class(data.table, names, data.classes)
    if len(names) > 1:
        raise InputError(f"Give --score once, or once for each of the classes {listed(data.classes)}.")
    if positive is None:
        raise InputError(f"One --score needs --positive, to say which of {listed(data.classes)} it is for.")
    return score_of_positive(data.table, names[0], data.classes, positive)


def _with_origin(found: demur.NoiseModel | demur.NoiseEstimate, data: LabelledTable, known: NoiseOptions) -> _Noise:
    from demur.cli.inputs.noise import is_of_rows

    if known.flip_rate:
        return _Noise(found, "flip-rates", "The noise comes from the flip rates given.")
    if known.audit is None or getattr(found, "basis", None) == "votes":
        return _Noise(
            found, "votes" if known.audit is None else "audit", "The labels and their noise come from the votes alone."
        )
    rows = "these rows" if is_of_rows(found, data) else "other rows"
    return _Noise(found, "audit", f"The noise comes from the audit in {known.audit}, which is of {rows}.")


def _estimated(
    data: LabelledTable,
    scores: np.ndarray | None,
    positive: str | None,
    known: NoiseOptions,
    fit: FitOptions,
    estimate_from: str | None,
) -> _Noise:
    """From the other columns with the scores, or else from the scores alone."""
    from demur.cli.inputs.classes import assumed, of_other_class, scores_by_class
    from demur.cli.inputs.table import in_terms_of, tell_columns

    arguments = {"classes": data.classes, **data.per_row, **assumed(known, data.roles, data.classes)}
    if data.features and estimate_from != "scores":
        tell_columns(data.table, data.uses, data.pictures)
        X = data.X.assign(**{name: data.table.numbers(name) for name in data.roles.scores})
        with in_terms_of(data.table):
            found = demur.estimate_noise(X, data.y, **arguments, **fit.arguments)
        return _Noise(found, "columns", f"The noise was estimated from the columns {listed(X.columns)}.")
    if estimate_from == "columns":
        raise InputError("No column is left to estimate the noise from. Ignore fewer, or estimate from scores.")
    of_predict = [f"probability_{label}" for label in data.classes]
    if scores is None and set(of_predict) <= set(data.uses):
        scores = scores_by_class(data.table, of_predict, data.classes)
    if scores is None or (scores.ndim == 1 and len(data.classes) > 2):
        raise InputError(
            "There is nothing to estimate the noise from. Add feature columns or a --score for each class, or "
            "give --audit DIR or a --flip-rate LABEL=RATE for each class."
        )
    if scores.ndim == 1 and positive == data.classes[0]:
        scores = of_other_class(scores)
    with in_terms_of(data.table):
        found = demur.estimate_noise_from_scores(
            scores, data.y, **arguments, confidence=fit.confidence, random_state=fit.seed
        )
    origin = (
        "The noise was estimated from the model's own scores, which takes its surest answers to be right and can "
        "flatter it."
    )
    return _Noise(found, "scores", origin)


def _summaries(judged: Evaluation, compared: Comparison | None, noise: _Noise) -> list[Summary]:
    summary = judged._summary()
    footing, *notes = summary.notes
    if len(judged.classes) > _MOST_CLASSES_SHOWN:
        notes.append(f"--json has all {len(judged.classes):,} classes.")
    if "precision" not in judged.measures:
        notes.append("Name a --positive class to get its precision, recall and F1 among the measures.")
    tables = [table.head(_MOST_CLASSES_SHOWN) for table in summary.tables]
    summary = replace(summary, tables=tables, notes=[f"{noise.origin} {footing}", *notes])
    if compared is None:
        return [summary]
    difference = compared._summary()
    return [
        summary,
        replace(difference, tables=difference.tables[:1], notes=["A is --prediction, and B is --against."]),
    ]


def _json(judged: Evaluation, compared: Comparison | None, noise: _Noise) -> dict[str, Any]:
    from demur.cli.outputs import basis_json, measures_json

    confusion = judged.confusion
    prior = judged.class_prior
    return {
        **basis_json(judged, noise.source, noise.found.flip_rates),
        "rests_on": f"{judged.footing} {noise.origin}",
        "corrected": judged.corrected,
        "intervals_about": "population",
        "positive": judged.pos_label,
        "average": judged.average,
        "class_prior": None if prior is None else dict(zip(judged.classes.tolist(), prior.tolist(), strict=True)),
        "false_positive_rate": judged.false_positive_rate,
        **measures_json(judged.measures),
        "by_class": {label: measures_json(measures) for label, measures in judged.by_class.items()},
        "confusion": {
            "counts": confusion.counts.tolist(),
            "uncorrected": confusion.uncorrected.tolist(),
            "other": confusion.other.tolist(),
        },
        "difference": None if compared is None else measures_json(compared.measures),
    }
