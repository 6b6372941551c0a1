"""`demur audit`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import demur
from demur._core.errors import InputError, listed
from demur.cli import options
from demur.cli.console import log, note, progress, warn
from demur.cli.options import Assumptions, EmbedOptions, FileOptions, FitOptions, FocusOptions, Roles

if TYPE_CHECKING:
    from demur.cli.inputs.table import LabelledTable
    from demur.distributed.parquet_folder import Dataset
    from demur.pretrained.column_vectors import EmbeddedTable
    from demur.review.brief import Brief
    from demur.tables.reading import Table
    from demur.workspace.views import Standing

_CHECK_ROWS_OF_LATER_BATCH = 50


@dataclass(frozen=True, kw_only=True)
class _Estimator(Assumptions):
    method: Annotated[
        str, Option("--method", metavar="NAME", help="auto, or for two classes vc, roc or posterior.")
    ] = "auto"

    @property
    def not_for_votes(self) -> dict[str, object]:
        return {**super().not_for_votes, "--method": self.method != "auto"}

    def arguments(self, roles: Roles, classes: list[str]) -> dict[str, Any]:
        from demur.cli.inputs.classes import assumed

        return {"method": self.method, **assumed(self, roles, classes)}


@dataclass(frozen=True, kw_only=True)
class _Aim(FocusOptions):
    """What the looks are for, and what is known of the judge."""

    goal: Annotated[
        str | None,
        Option(
            "--goal",
            metavar="GOAL",
            help="fix, to correct the labels, or measure, for the true shares.  [default: fix]",
        ),
    ] = None
    ordered: Annotated[
        bool, Option("--ordered", help="The classes are grades: numbers, or in the order of --classes.")
    ] = False
    stated_confidence: Annotated[
        str | None,
        Option("--stated-confidence", metavar="COL", help="How sure the judge said it was of its label, on any scale."),
    ] = None
    earlier: Annotated[
        Path | None,
        Option("--earlier", metavar="DIR", help="Measure with the help of the same judge's checked, earlier batch."),
    ] = None

    @property
    def is_measuring(self) -> bool:
        if self.goal not in (None, "fix", "measure"):
            raise InputError(f"--goal must be fix or measure, not {self.goal!r}.")
        if self.goal == "fix" and self.earlier is not None:
            raise InputError("--earlier measures the true shares, and corrects no label. Leave out --goal fix.")
        return self.goal == "measure" or self.earlier is not None

    @property
    def not_for_tags(self) -> dict[str, object]:
        focus = {"--by": self.by, "--positive": self.positive, "--width": self.width}
        return focus | self.in_memory_only | {"--goal measure": self.is_measuring}

    @property
    def in_memory_only(self) -> dict[str, object]:
        return {
            "--earlier": self.earlier,
            "--ordered": self.ordered,
            "--stated-confidence": self.stated_confidence,
            "--by with --goal measure": self.is_measuring and self.by,
        }


def audit(
    files: options.Files,
    *,
    roles: Roles,
    out: Annotated[
        Path | None, Option("--out", metavar="DIR", help="The folder for the results.  [default: FILE's name + -audit]")
    ] = None,
    scores: Annotated[
        list[str] | None,
        Option(
            "--scores", metavar="COL", help="Your own out-of-sample scores, once for each class; of two, one will do."
        ),
    ] = None,
    embedding: EmbedOptions,
    aim: _Aim,
    answers: Annotated[
        Path | None,
        Option("--answers", metavar="DIR", help="The audit folder of an earlier version, whose answers to carry over."),
    ] = None,
    check: Annotated[
        int | None,
        Option("--check", metavar="N", min=1, help="Rows to draw for check.csv.  [default: 200, or 50 with --earlier]"),
    ] = None,
    checkers_right: Annotated[
        bool, Option("--checkers-right", help="Take every answer as right, as an expert's or a biopsy's is.")
    ] = False,
    estimator: _Estimator,
    fit: FitOptions,
    scheduler: options.Scheduler = None,
    reading: FileOptions,
    as_json: options.Json = False,
) -> None:
    """Estimate how wrong the labels are, and which rows.

    Writes report.html, summary.json, rows.csv (most suspect first) and check.csv, a sample for a person to check.
    With --goal measure, that check gives each class's true share, and ranks the segments of --by.
    One folder of Parquet files, of any size, is audited on Dask. A folder of pictures has a subfolder for each class.
    """
    with progress():
        from demur.audit.from_rows import METHODS
        from demur.cli.inputs.pictures import is_for_dask
        from demur.cli.standing import show_standing
        from demur.tables.reading import stem

        if estimator.method not in METHODS:
            raise InputError(f"--method must be one of {listed(METHODS)}, not {estimator.method!r}.")
        roles = replace(roles, by=aim.by, stated_confidence=aim.stated_confidence, scores=scores or ())
        roles.check_tags({**aim.not_for_tags, "--trusted": estimator.trusted, "--method": estimator.method != "auto"})
        name = files[0].resolve().name.removesuffix(".parquet") if files[0].is_dir() else stem(files[0])
        out = out or Path(f"{name}-audit")
        check = check or (options.CHECK_ROWS if aim.earlier is None else _CHECK_ROWS_OF_LATER_BATCH)
        plan = {"check": check, "checkers_right": checkers_right, "seed": fit.seed}
        if is_for_dask(files, scheduler):
            in_memory_only = {"--embed": embedding.argument, "--scores": scores, "--id": roles.id, "--answers": answers}
            _check_for_dask(files, roles, reading, options.given(in_memory_only | aim.in_memory_only))
            written = _audit_on_dask(files[0], out, roles, aim, estimator, fit, plan=plan, scheduler=scheduler)
        else:
            written = _audit(files, out, roles, aim, estimator, fit, reading, embedding, plan=plan, answers=answers)
    show_standing(written, as_json=as_json)


def _audit(
    files: list[Path],
    out: Path,
    roles: Roles,
    aim: _Aim,
    estimator: _Estimator,
    fit: FitOptions,
    reading: FileOptions,
    embedding: EmbedOptions,
    *,
    plan: dict[str, Any],
    answers: Path | None,
) -> Standing:
    from demur.audit.row_store import RowsInMemory
    from demur.cli.inputs.classes import answers_in
    from demur.cli.inputs.pictures import check_embed
    from demur.cli.inputs.table import in_terms_of, read_labelled, tell_columns, tell_tags
    from demur.report.pages.audit import folder_page
    from demur.review.brief import Brief
    from demur.review.start import with_all_of, with_human_labels
    from demur.tables.formats.base import Request
    from demur.workspace.creation import check_free, create_audit, open_earlier
    from demur.workspace.shares import MOST_SEGMENTS
    from demur.workspace.state import Focus, InputFiles, file_states

    check_embed(embedding.argument, files)
    earlier = None if answers is None else open_earlier(answers, has_tags=bool(roles.tags))
    last_batch = None if aim.earlier is None else _last_batch(aim.earlier, out)
    check_free(out, files, earlier)
    states = file_states(files)
    data = read_labelled(
        files, roles, reading, not_for_votes=estimator.not_for_votes, ordered=aim.ordered, may_be_one=True
    )
    request = Request(wanted=(*roles.columns, *roles.ignore), **reading.arguments)
    input_files = None if files[0].is_dir() else InputFiles.of(files, request, states)
    tell_columns(data.table, data.uses, data.pictures)
    if data.tags is not None:
        tell_tags(data.tags)
    elif data.roles.label is None and len(data.classes) > 2:
        note("Each file is taken as a class. If they are all mixtures of two classes, use `demur unmix`.")

    embedded = _embedded(data, embedding, fit.jobs)
    if embedded is not None and roles.scores:  # the estimate never sees the vectors, so the table has their warnings
        warn(embedded.notices)
        data = replace(data, table=replace(data.table, notices=[*data.table.notices, *embedded.notices]))
    X = data.X if embedded is None else embedded
    classes = _every_class(data, last_batch, ordered=aim.ordered)
    focus = aim.over(Focus(), list(data.uses), classes)
    # Human labels that name a further class, or that were drawn by segment, can be read only after the estimate.
    is_late = bool(aim.is_measuring or aim.by or set(classes) - set(data.classes))
    early = replace(data, roles=replace(data.roles, true_labels=None)) if is_late else data
    found = _estimate(early, X, estimator, fit, aim)._with_table(None, data.ids)
    with in_terms_of(data.table):
        found = with_all_of(found, classes) if data.tags is None else found
        brief = _brief(found, data, aim, last_batch) if data.tags is None else Brief()
        if is_late and data.roles.true_labels is not None:
            human = answers_in(data.table, data.roles.true_labels, found.classes.tolist())
            found = with_human_labels(found, human, brief)
    if not aim.is_measuring and brief.segments is not None and len(brief.segments.names) > MOST_SEGMENTS:
        focus = replace(focus, by=None)  # so many get only their accuracies
    data = data if data.votes is None else data.with_labels_of(found)
    source = data.source
    warn(source.notices)
    if aim.is_measuring and aim.by is not None:  # a checker who knows the system may favour it, as the judge does
        source = replace(source, hidden=(*source.hidden, data.table.column(aim.by)))
    return create_audit(
        out,
        found,
        source,
        RowsInMemory(data.table.echo()),
        page=folder_page,
        **plan,
        brief=brief,
        focus=focus,
        X=X,
        inputs=files,
        input_files=input_files,
        earlier=earlier,
        ignored=[data.table.column(name) for name in roles.ignore],
    )


def _embedded(data: LabelledTable, embedding: EmbedOptions, jobs: int | None) -> EmbeddedTable | None:
    """The features with their vectors, if those are asked for. With --scores, only a review will use them."""
    from demur.cli.inputs.pictures import tell_of_embedding, with_located_pictures, with_vectors
    from demur.cli.inputs.table import in_terms_of

    if embedding.argument is None:
        tell_of_embedding(data.table, data.features)
        return None
    # A picture's path is often the best ID that its row has.
    columns = [*data.features, *(name for name in data.pictures if data.uses[name] == "id")]
    with in_terms_of(data.table):
        frame = with_located_pictures(data.table, columns, data.pictures)
        return with_vectors(frame, data.pictures, embedding.argument, jobs) if columns or data.roles.scores else None


def _last_batch(path: Path, out: Path) -> demur.Review:
    from demur.workspace.creation import check_alike
    from demur.workspace.folder import AuditFolder

    folder = AuditFolder.open(path)
    warn(folder.notices)
    if out.exists() and out.samefile(path):
        raise InputError(f"The new audit would replace the earlier one in {path}. Choose another folder (--out).")
    check_alike(folder, has_tags=False)
    if folder.audit.partitioning is not None:
        raise InputError(f"--earlier takes the audit of a file, and {path} is that of a folder of Parquet files.")
    if folder.review().estimate.check is None and folder.audit.brief.earlier is None:
        raise InputError(f"{path} has no answers for random rows. Name the folder of a batch that was checked.")
    return folder.review()


def _every_class(data: LabelledTable, last_batch: demur.Review | None, *, ordered: bool) -> list[str]:
    """With those that no label has: any that were named, the last batch's, and any number that a person graded with."""
    import numpy as np

    from demur._core.cells.kinds import as_numbers
    from demur._core.cells.spellings import match_labels

    classes = data.roles.class_names or data.classes
    further = [] if last_batch is None else last_batch.classes.tolist()
    if ordered and data.roles.true_labels is not None and data.roles.classes is None:
        numbers = as_numbers(data.table.cells_of(data.roles.true_labels).drop_duplicates())
        further += [f"{grade:g}" for grade in numbers[np.isfinite(numbers)]]
    for name in further:
        if match_labels([name], classes)[0][0] is None:
            classes = [*classes, name]
    return classes


def _brief(found: demur.NoiseEstimate, data: LabelledTable, aim: _Aim, earlier: demur.Review | None) -> Brief:
    from demur._core.cells.spellings import trimmed_texts
    from demur.review.brief import read_brief

    named = {"by": aim.by, "groups": data.roles.group, "stated_confidence": aim.stated_confidence}
    per_row = {key: trimmed_texts(data.table.cells_of(name)) for key, name in named.items() if name is not None}
    goal = "measure" if aim.is_measuring else "fix"
    brief = read_brief(
        found, goal=goal, ordered=aim.ordered, classes=data.roles.class_names, earlier=earlier, **per_row
    )
    if brief.grades is not None and data.roles.classes is None:
        note(f"Read as grades: {listed(brief.grades)}. If the scale has others, name them all with --classes.")
    return brief


def _estimate(data: LabelledTable, X: Any, estimator: _Estimator, fit: FitOptions, aim: _Aim) -> demur.NoiseEstimate:
    """From the scores if the options name any, and otherwise from X, which may have no column."""
    from demur.cli.inputs.classes import scores_by_class, scores_by_tag
    from demur.cli.inputs.table import in_terms_of, no_features
    from demur.pretrained.column_vectors import plain_table
    from demur.votes.combining import combine

    read_scores = scores_by_class if data.tags is None else scores_by_tag
    scores = read_scores(data.table, data.roles.scores, data.classes) if data.roles.scores else None
    y = data.y if data.tags is None else data.tags
    X = X if len(plain_table(X).columns) else None
    if data.pictures and X is None and scores is None and data.votes is None and not aim.is_measuring:
        raise no_features(data.table, "Add --embed to read the pictures.")
    per_row = data.per_row
    if data.votes is not None or aim.is_measuring:  # the segments then serve only the review
        per_row.pop("by", None)
    settings: dict[str, Any] = estimator.arguments(data.roles, data.classes) | {"classes": data.classes}
    with in_terms_of(data.table):
        if data.votes is not None:
            return combine(
                data.votes, X, scores=scores, **per_row, confidence=fit.confidence, seed=fit.seed, n_jobs=fit.jobs
            )
        if scores is not None:
            return demur.estimate_noise_from_scores(
                scores, y, **per_row, **settings, confidence=fit.confidence, random_state=fit.seed
            )
        return demur.estimate_noise(X, y, **per_row, **settings, **fit.arguments)


def _check_for_dask(files: list[Path], roles: Roles, reading: FileOptions, unfit: list[str]) -> None:
    import demur.distributed  # noqa: F401 (says what to install, if Dask is missing)

    if roles.tags:
        raise InputError("Tags are audited in memory, and not on Dask. Name the files in place of their folder.")
    if roles.has_votes:
        raise InputError("Votes are combined in memory, and not on Dask. Name the files in place of their folder.")
    if unfit:
        raise InputError(
            f"{unfit[0]} does not work on a folder of Parquet files, which is audited on Dask. Name the files in place "
            "of their folder, or leave it out. A column that should be no feature then needs --ignore."
        )
    if len(files) > 1 or not files[0].is_dir():
        raise InputError(
            f"Dask works on one folder of Parquet files, not on {listed(map(str, files))}. Name that folder "
            "alone, or name only files and leave out --scheduler."
        )
    if roles.label is None:
        raise InputError("Name the column of labels (--label COL). Subfolders named like label=a make such a column.")
    reading.check_unused_for(files[0])


def _audit_on_dask(
    folder: Path,
    out: Path,
    roles: Roles,
    aim: _Aim,
    estimator: _Estimator,
    fit: FitOptions,
    *,
    plan: dict[str, Any],
    scheduler: str | None,
) -> Standing:
    import uuid

    from demur.audit.row_store import Partitioning
    from demur.cli.inputs.table import features_of, in_terms_of, kept_features, source_of, tell_columns, uses_of
    from demur.distributed.audit_folder import RowsInParts
    from demur.distributed.cluster import cluster
    from demur.distributed.estimate import estimate_folder
    from demur.distributed.parquet_folder import Dataset
    from demur.report.pages.audit import folder_page
    from demur.review.brief import Brief
    from demur.workspace.creation import check_free, create_audit
    from demur.workspace.state import Focus

    check_free(out, [folder])
    data = Dataset.open(folder)  # a bad folder is refused before any worker starts
    with cluster(scheduler, fit.jobs):
        log.info("Reading %s", data.root)
        table, classes = _outline(data, roles)
        uses = uses_of(table, roles)
        source = source_of(table, roles, uses)
        tell_columns(table, uses, {})
        warn(source.notices)
        features = features_of(table, uses)
        focus = replace(aim.over(Focus(), list(uses), classes), by=None)  # true shares by segment need every row
        per_row = {
            "groups": roles.group,
            "by": roles.by,
            "sample_weight": roles.weight,
            "true_labels": roles.true_labels,
        }
        columns = {name: table.column(column) for name, column in {"y": roles.label, **per_row}.items() if column}
        settings = estimator.arguments(roles, classes) | {"kept": kept_features(table, roles, uses)}
        with in_terms_of(table):
            found = estimate_folder(data, features, columns, classes, **settings, **fit.arguments)
        rows = RowsInParts(Partitioning(sizes=data.sizes, token=uuid.uuid4().hex, origin=table.name, stamp=data.stamp))
        brief = Brief(goal="measure" if aim.is_measuring else "fix")
        return create_audit(
            out, found, source, rows, page=folder_page, **plan, brief=brief, focus=focus, inputs=[folder]
        )


def _outline(data: Dataset, roles: Roles) -> tuple[Table, list[str]]:
    """A table that describes the whole folder but holds only some rows, and the classes of all the rows."""
    import numpy as np

    from demur._core.cells.kinds import kind_of
    from demur._core.cells.parsing import Reading
    from demur._core.cells.spellings import match_answers, read_labels
    from demur.cli.inputs.classes import classes_of, unknown_answer
    from demur.cli.inputs.exports import check_not_exported
    from demur.tables.reading import Table

    rows = data.some_rows()
    table = Table(
        name=str(data.root),
        frame=rows,
        readings={name: Reading(kind_of(cells)) for name, cells in rows.items()},
        notices=[*data.notices, *data.far_date_notices()],
        file_rows=data.file_rows,
        written=[rows],
    )
    check_not_exported(table)
    texts = data.count_texts(table.column(str(roles.label)))
    counts = np.array(list(texts.values()))
    names, notices = read_labels(list(texts), counts, classes=roles.class_names)
    classes = classes_of(table, roles.label, names, counts, are_named=roles.classes is not None)
    if roles.true_labels is not None:
        column = table.column(roles.true_labels)
        answers = np.array(list(data.count_texts(column)), object)
        for text in answers[match_answers(answers, classes)[1]]:
            raise unknown_answer(table, column, text, data.first_position(column, text), classes)
    return replace(table, notices=[*table.notices, *notices]), classes
