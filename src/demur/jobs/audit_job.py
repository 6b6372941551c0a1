"""Audit a table, and write its folder."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from demur._core.errors import InputError, listed
from demur.audit.from_rows import METHODS
from demur.audit.row_store import RowStore
from demur.audit.table_source import Coding, EstimateOptions, TableSource
from demur.jobs.carried_answers import Carried, EarlierAudit
from demur.jobs.class_options import trusted_classes
from demur.jobs.job_options import FileOptions, Listener, Workers
from demur.jobs.labelled_table import LabelledTable, in_terms_of, read_files, roles_in
from demur.jobs.roles import Roles, features_of
from demur.jobs.row_matching import checked_ids
from demur.jobs.score_columns import scores_by_class
from demur.jobs.table_vectors import (
    PictureFolders,
    are_pictures,
    check_embed,
    picture_folders,
    tell_of_embedding,
    with_located_pictures,
    with_vectors,
)
from demur.jobs.tool_exports import as_exported
from demur.jobs.voted_table import VotedTable
from demur.noise.estimate import NoiseEstimate
from demur.pretrained.embedded_table import EmbeddedTable
from demur.pretrained.identity import Choice, Embed
from demur.pretrained.vectors import ColumnVectors
from demur.report.pages.audit import folder_page
from demur.tables.file_source import FileSource
from demur.tables.formats.protocols import Request
from demur.tables.reading import stem
from demur.workspace.files import check_free
from demur.workspace.folder import WrittenAudit, write_new
from demur.workspace.state import Audit, InputFiles, Lineage, Source, file_states

_log = logging.getLogger("demur")


class _Estimated(NamedTuple):
    table: TableSource
    labelled: LabelledTable
    found: NoiseEstimate
    embedded: EmbeddedTable | None
    carried: Carried | None


@dataclass(frozen=True, kw_only=True)
class AuditJob:
    """`files` make one table, or are one folder of Parquet files or of pictures. `check` rows are drawn."""

    files: Sequence[Path]
    out: Path | None
    roles: Roles
    trusted: Sequence[str] = ()
    random_mistakes: bool | None = None
    answers: Path | None = None  # the folder of an earlier version of the table
    embed: Embed = None
    check: int
    method: str
    confidence: float
    seed: int
    reading: FileOptions = field(default_factory=FileOptions)
    workers: Workers = field(default_factory=Workers)

    def run(self, listener: Listener) -> WrittenAudit:
        return replace(self, roles=roles_in(self.files, self.roles))._run(listener)

    def _run(self, listener: Listener) -> WrittenAudit:
        self._check_options()
        folder = self.out or self._default_folder()
        check_free(folder, self.files)
        earlier = None if self.answers is None else EarlierAudit.open(self.answers)
        states = file_states(self.files)
        with self._opened() as table:
            input_files = None if self.files[0].is_dir() else InputFiles.of(self.files, self._request(), states)
            table, labelled, found, embedded, carried = self._estimated(table, earlier, listener)
            rows = table.row_store(found)
            written = write_audit(
                folder,
                found,
                labelled.source,
                rows,
                check=self.check,
                seed=self.seed,
                inputs=self.files,
                input_files=input_files,
                lineage=None if carried is None else carried.lineage,
                vectors=None if embedded is None else embedded.columns,
            )
        return written if carried is None else carried.add_to(written)

    @cached_property
    def _is_for_dask(self) -> bool:
        has_folder = any(path.is_dir() for path in self.files)
        return self.workers.scheduler is not None or (has_folder and not are_pictures(self.files))

    @property
    def _id_column(self) -> str | None:
        return self.roles.id or self.roles.item

    @property
    def _not_for_votes(self) -> dict[str, object]:
        return {"--trusted": self.trusted, "--random-mistakes": self.random_mistakes, "--method": self.method != "auto"}

    def _check_options(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"--method must be one of {listed(METHODS)}, not {self.method!r}.")
        self.roles.check_votes(self._not_for_votes)
        if self.answers is not None and self._id_column is None:
            raise InputError("--answers needs --id COL, a column by which each row is known in both tables.")
        if not self._is_for_dask:
            check_embed(self.embed, self.files)
            return
        if Choice.of(self.embed):
            raise InputError(
                "--embed works on files, or on one folder with a subfolder of pictures for each class, and not on Dask."
            )
        if self.roles.has_votes:
            raise InputError("Votes are combined in memory, and not on Dask. Name the files in place of their folder.")
        if self.roles.id is not None:
            raise InputError("--id and --answers do not work on a folder. To leave an ID column out, use --ignore.")
        import demur.distributed  # noqa: F401 (says what to install, if Dask is missing)

        if len(self.files) > 1 or not self.files[0].is_dir():
            raise InputError(
                f"Dask works on one folder of Parquet files, not on {listed(map(str, self.files))}. Name that folder "
                "alone, or name only files and leave out --scheduler."
            )
        if self.roles.label is None:
            raise InputError(
                "Name the column of labels (--label COL). Subfolders named like label=a make such a column."
            )
        self.reading.check_unused_for(self.files[0])
        if self.roles.scores:
            raise InputError("--scores does not work on a folder. Leave it out, and the scores count as features.")

    def _request(self) -> Request:
        """How `read_files` has each file opened."""
        return Request(
            wanted=(*self.roles.named.values(), *self.roles.ignore, *self.roles.scores, *self.roles.votes),
            columns=self.reading.column_names,
            encoding=self.reading.encoding,
            sheet=self.reading.sheet,
        )

    def _default_folder(self) -> Path:
        first = self.files[0]
        name = first.resolve().name.removesuffix(".parquet") if first.is_dir() else stem(first)
        return Path(f"{name}-audit")

    @contextmanager
    def _opened(self) -> Iterator[TableSource]:
        if not self._is_for_dask:
            yield read_files(self.files, self.roles, self.reading)
            return
        from demur.distributed.folder_source import FolderSource  # Dask is optional

        table = FolderSource.open(self.files[0])  # a bad folder is refused before any worker starts
        with self.workers.on_dask():
            _log.info("Reading %s", table.name)
            yield table

    def _carried(self, table: TableSource, labelled: LabelledTable, earlier: EarlierAudit | None) -> Carried | None:
        """The IDs are checked even without earlier answers, so that a later version can rely on them."""
        if self._id_column is None:
            return None
        assert isinstance(table, FileSource)
        column = table.column(self._id_column)
        where = f"{table.name}: The column {column!r}"
        ids = checked_ids(table.values(Coding(column)), where=where, files=labelled.source.files)
        if earlier is None:
            return None
        return earlier.carry(table.table, labelled.source, ids, table.values(labelled.codings["y"]))

    def _estimated(self, table: TableSource, earlier: EarlierAudit | None, listener: Listener) -> _Estimated:
        job = self
        if isinstance(table, FileSource):
            table, roles = as_exported(table, self.roles, listener, takes_votes=not any(self._not_for_votes.values()))
            job = replace(self, roles=roles)
        return (job._from_votes if job.roles.has_votes else job._from_labels)(table, earlier, listener)

    def _from_labels(self, table: TableSource, earlier: EarlierAudit | None, listener: Listener) -> _Estimated:
        pictures = picture_folders(table.table, self.files) if isinstance(table, FileSource) else {}
        labelled = LabelledTable.read(table, self.roles, listener, pictures)
        if self.roles.label is None and len(labelled.classes) > 2:
            listener.note("Each file is taken as a class. If they are all mixtures of two classes, use `demur unmix`.")
        carried = self._carried(table, labelled, earlier)
        embedded = self._embedded(table, self.roles, labelled.features, pictures, listener)
        labelled = self._with_notices_of(embedded, labelled, listener)
        found = self._estimate(table, labelled, embedded, listener)
        return _Estimated(table, labelled, found, embedded, carried)

    def _from_votes(self, table: TableSource, earlier: EarlierAudit | None, listener: Listener) -> _Estimated:
        """The table then has a row for each item, and its combined label."""
        assert isinstance(table, FileSource)
        voted = VotedTable.read(table, self.roles, self.files, listener)
        features = voted.features(listener)
        embedded = self._embedded(voted.source, replace(voted.roles, label=None), features, voted.pictures, listener)
        X = voted.frame(features) if embedded is None else embedded
        found = voted.combined(X, listener, confidence=self.confidence, seed=self.seed, jobs=self.workers.jobs)
        table, labelled = voted.labelled(found, features)
        labelled = self._with_notices_of(embedded, labelled, listener)
        return _Estimated(table, labelled, found, embedded, self._carried(table, labelled, earlier))

    def _embedded(
        self, table: TableSource, roles: Roles, features: Sequence[str], pictures: PictureFolders, listener: Listener
    ) -> EmbeddedTable | None:
        """The features with their vectors, if those are asked for. With --scores, only a review will use them."""
        if not isinstance(table, FileSource):
            return None
        tell_of_embedding(table.table, features, self.embed, listener)
        if not Choice.of(self.embed):
            return None
        uses = roles.uses(table)
        # A picture's path is often the best ID that its row has.
        columns = [*features_of(table, uses), *(name for name in pictures if uses[name] == "id")]
        with in_terms_of(table):
            return with_vectors(
                with_located_pictures(table.table, columns, pictures), pictures, self.embed, self.workers.jobs, listener
            )

    def _with_notices_of(
        self, embedded: EmbeddedTable | None, labelled: LabelledTable, listener: Listener
    ) -> LabelledTable:
        """An estimate from scores never sees the vectors, so their warnings go with the table's."""
        if embedded is None or not self.roles.scores:
            return labelled
        listener.warn(embedded.notices)
        notices = (*labelled.source.notices, *embedded.notices)
        return replace(labelled, source=replace(labelled.source, notices=notices))

    def _estimate(
        self, table: TableSource, labelled: LabelledTable, embedded: EmbeddedTable | None, listener: Listener
    ) -> NoiseEstimate:
        options = EstimateOptions(
            method=self.method,
            trusted_labels=trusted_classes(self.trusted, labelled.classes),
            random_mistakes=random_mistakes_for(self.roles, self.random_mistakes),
            confidence=self.confidence,
            seed=self.seed,
            jobs=self.workers.jobs,
        )
        if self.roles.scores:
            assert isinstance(table, FileSource)
            scores = scores_by_class(table.table, self.roles.scores, labelled.classes, listener)
            with in_terms_of(table):
                return table.estimate_from(scores, labelled.codings, options)
        if embedded is None and not labelled.features:
            raise InputError(f"{table.name} has no column left as a feature. Add --embed to read the pictures.")
        with in_terms_of(table):
            if embedded is not None:
                assert isinstance(table, FileSource)
                return table.estimate_from(embedded, labelled.codings, options)
            return table.estimate(labelled.features, labelled.codings, options)


def random_mistakes_for(roles: Roles, declared: bool | None) -> bool | None:
    """With one file for each class, the mistakes are taken to be random unless the user says otherwise."""
    return True if declared is None and roles.label is None else declared


def write_audit(
    folder: Path,
    found: NoiseEstimate,
    source: Source,
    rows: RowStore,
    *,
    check: int,
    seed: int,
    inputs: Sequence[Path] = (),
    input_files: InputFiles | None = None,
    lineage: Lineage | None = None,
    vectors: Mapping[str, ColumnVectors] | None = None,
) -> WrittenAudit:
    """Draw the rows to check, and write the folder."""
    _log.info("Writing %s", folder)
    plan = found.plan_check(check, random_state=seed)
    audit = Audit(
        estimate=found, plan=plan, source=source, input_files=input_files, lineage=lineage, vectors=vectors or {}
    )
    return write_new(folder, audit, rows, folder_page, inputs=inputs)
