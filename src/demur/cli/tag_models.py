"""What `demur train` and `demur evaluate` do with --tags."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from demur._core.cells.spellings import match_labels
from demur._core.errors import Notice
from demur._core.summary import Summary
from demur._core.tags import Tags
from demur.classifiers.noise_aware import NoiseAwareClassifier
from demur.classifiers.table_model import TableModel
from demur.cli.console import log, warn
from demur.cli.inputs.classes import are_true
from demur.cli.inputs.noise import by_model, labels_by_model, read_tagged
from demur.cli.inputs.table import in_terms_of, no_features, tell_columns
from demur.cli.options import EmbedOptions, FileOptions, FitOptions, NoiseOptions, Roles
from demur.cli.outputs import PageFile, measures_json, save_model, saved_note
from demur.metrics.evaluate import evaluate
from demur.metrics.tags import TagEvaluation
from demur.report.pages.evaluation import tag_model_page
from demur.tables.tag_columns import read_tags

_MOST_TAGS_SHOWN = 30

Result = tuple[list[Summary], dict[str, Any]]  # in words, and as JSON


def train_on_tags(
    files: Sequence[Path],
    roles: Roles,
    known: NoiseOptions,
    fit: FitOptions,
    reading: FileOptions,
    embedding: EmbedOptions,
    *,
    trust_labels: bool,
    reject_cost: float | None,
    out: Path,
    page: PageFile,
) -> Result:
    data, tags, found = read_tagged(files, roles, known.audit, reading)
    tell_columns(data.table, data.uses, data.pictures)
    if not data.features:
        raise no_features(data.table, "Ignore fewer, or add some that describe the items.")
    written = 0 if found is not None else int(by_model(data, None).sum())
    model = NoiseAwareClassifier(
        noise=None if trust_labels or written else found or "estimate",
        reject_cost=reject_cost,
        random_mistakes=known.random_mistakes,
        embed=embedding.argument,
        random_state=fit.seed,
        n_jobs=fit.jobs,
    )
    with in_terms_of(data.table):
        model.fit(data.features_for_model(embedding.argument, fit.jobs, tags.index), tags, **data.per_row)
    table_model = TableModel.of(model)
    save_model(table_model, data.table, out)
    content = {"model": "blend", "out": str(out), "columns": dict(table_model.kinds)}
    notices = [*data.table.notices, *model.warnings_]
    if written:
        headline = (
            f"A model wrote the tags of {written:,} of these rows. They were learned as they are, but cannot judge a "
            "model, so there are no figures. --audit DIR measures the truth."
        )
        return [Summary(headline=headline, notes=[saved_note(out)], warnings=notices)], content
    judged = model.tagger_.evaluation
    origin = "Each training row was answered by a model that did not see it."
    summary = _summary(judged, origin, notices)
    page.write(
        lambda: tag_model_page(judged, model.noise_, kind="Trained model", title=data.table.name, summary=summary)
    )
    source = "audit" if found is not None else "none" if trust_labels else "columns"
    return [replace(_shortened(summary), notes=[*summary.notes, saved_note(out)])], content | _json(judged, source)


def evaluate_on_tags(
    file: Path, roles: Roles, known: NoiseOptions, fit: FitOptions, reading: FileOptions, *, page: PageFile
) -> Result:
    data, tags, found = read_tagged([file], roles, known.audit, reading, needs_features=False)
    table = data.table
    if found is None and (is_by_model := by_model(data, None)).any():
        raise labels_by_model(data, is_by_model, "they cannot judge a model")
    warn(table.notices)
    abstained = None if roles.abstained is None else are_true(table, roles.abstained)
    origin = "" if found is None else f"The answers come from the audit in {known.audit}."
    with in_terms_of(table):
        predicted = _predicted(table.cells_of(str(roles.prediction)), tags, roles.class_names)
        log.info("Measuring")
        judged: Any = evaluate(
            tags, predicted, noise=found, abstained=abstained, confidence=fit.confidence, random_state=fit.seed
        )
    summary = _summary(judged, origin, ())
    page.write(lambda: tag_model_page(judged, found, title=file.name, summary=summary))
    return [_shortened(summary)], _json(judged, "none" if found is None else "audit")


def _predicted(cells: pd.Series, tags: Tags, classes: list[str] | None) -> Tags:
    """With the table's separator or with their own, as from `demur predict`: whichever leaves fewer unknown tags."""
    column = {tags.names[0] if len(tags.names) == 1 else str(cells.name): cells}  # a lone tag may have a yes or a no
    readings = {sign: read_tags(column, separator=sign) for sign in (None, tags.separator)}
    sign = min(readings, key=lambda sign: match_labels(readings[sign].names, tags.names)[1].sum())
    predicted = readings[sign] if classes is None else read_tags(column, separator=sign, classes=classes)
    predicted.index = tags.index
    return predicted


def _summary(judged: TagEvaluation, origin: str, notices: Sequence[Notice]) -> Summary:
    summary = judged._summary()
    footing, *notes = summary.notes
    warnings = list(dict.fromkeys([*notices, *summary.warnings]))
    return replace(summary, notes=[f"{origin} {footing}".strip(), *notes], warnings=warnings)


def _shortened(summary: Summary) -> Summary:
    tags = max(map(len, summary.tables))
    more = f" These are {_MOST_TAGS_SHOWN} of the {tags:,} tags; --json has them all." * (tags > _MOST_TAGS_SHOWN)
    return replace(summary, headline=summary.headline + more, tables=[one[:_MOST_TAGS_SHOWN] for one in summary.tables])


def _json(judged: TagEvaluation, noise_source: str) -> dict[str, Any]:
    return {
        "rows": judged.rows,
        "classes": judged.classes.tolist(),
        "confidence": judged.confidence,
        "basis": judged.basis,
        "rests_on": judged._summary().notes[0],
        "noise": {"source": noise_source},
        "corrected": judged.corrected,
        **measures_json(judged.measures),
        "by_class": {tag: measures_json(measures) for tag, measures in judged.by_class.items()},
    }
