"""The record of an audit folder's state.

audit
    The current estimate, the plan, the audited table's files and columns, the answers by position, where each row's
    cells are in cells.bin, and the checksums of the folder's files. One that was made on Dask has a `partitioning`.
    `picture_folders` has, for each column of paths to pictures, the folder in which each file's paths start.
column-vectors
    `model`, a pretrained-model; `vectors` (rows, dimensions), with zeros where a row has none. An audit has one for
    each column that was embedded.
partitioning
    The rows in each part, the token that the parts of scores carry, and the audited folder with its stamp.
review-standing
    The asks, the rows that they added to the sheets, and the review's results. `review` is null before a review.

input-files
    Their absolute paths and SHA-256 checksums, and how they were read: the names that the header was found by, and
    any names of columns, encoding and sheet that the user gave.
"""

from typing import Any

from demur._core.errors import Notice
from demur._core.rows import FileRows
from demur.audit.row_store import Partitioning
from demur.noise.check.plan import CheckPlan
from demur.noise.estimate import NoiseEstimate
from demur.persist.forms.encoders import numbers_in
from demur.persist.record import Form, Record
from demur.pretrained.identity import Pretrained
from demur.pretrained.vectors import ColumnVectors
from demur.review.asks import Ask
from demur.tables.formats.protocols import Request
from demur.workspace.state import Audit, CellIndex, InputFiles, Lineage, ReviewStanding, Source


def _write_audit(audit: Audit) -> dict[str, Any]:
    assert audit.cell_index is not None
    return {
        "estimate": audit.estimate,
        "plan": audit.plan,
        "file_rows": audit.source.file_rows,
        "label_column": audit.source.label,
        "column_uses": audit.source.uses,
        "reading_notices": audit.source.notices,
        "picture_folders": audit.source.picture_folders,
        "vectors": audit.vectors,
        "answers": audit.answers,
        "answer_notices": audit.check_notices,
        "review": audit.review,
        "lineage": audit.lineage,
        "cell_offsets": audit.cell_index.offsets,
        "cell_positions": audit.cell_index.held,
        "checksums": audit.checksums,
        "input_files": audit.input_files,
        "partitioning": audit.partitioning,
    }


def _read_audit(record: Record) -> Audit:
    offsets = record.array("cell_offsets", None)
    held = None if record["cell_positions"] is None else record.array("cell_positions", len(offsets) - 1)
    source = Source(
        files=FileRows(record.part("file_rows", dict)),
        label=record.part("label_column", str | None),
        uses=record.part("column_uses", dict),
        notices=record.parts("reading_notices", Notice),
        picture_folders=record.part("picture_folders", dict),
    )
    for name, folders in source.picture_folders.items():
        record.require(name in source.uses and list(map(type, folders)) == [str] * len(source.file_rows), "pictures")
    vectors = record.part("vectors", dict)
    for name, column in vectors.items():
        record.require(isinstance(column, ColumnVectors), "vectors")
        record.require(name in source.uses and len(column.vectors) == len(offsets) - 1, "vectors")
    return Audit(
        estimate=record.part("estimate", NoiseEstimate),
        plan=record.part("plan", CheckPlan),
        source=source,
        vectors=vectors,
        answers=record.part("answers", dict),
        check_notices=record.parts("answer_notices", Notice),
        review=record.part("review", ReviewStanding | None),
        lineage=record.part("lineage", Lineage | None),
        input_files=record.part("input_files", InputFiles | None),
        partitioning=record.part("partitioning", Partitioning | None),
        cell_index=CellIndex(offsets=offsets, held=held),
        checksums=record.part("checksums", dict),
    )


def _write_standing(standing: ReviewStanding) -> dict[str, Any]:
    return {
        "asks": [[ask.position, ask.purpose, ask.probability, ask.version] for ask in standing.asks],
        "on_sheet": standing.on_sheet,
        "corrected": standing.corrected,
        "relabelled": standing.relabelled,
        "changes": standing.changes,
        "remaining": standing.remaining,
        "worth_continuing": standing.worth_continuing,
        "outlook": standing.outlook,
    }


def _read_standing(record: Record) -> ReviewStanding:
    entries = record.parts("asks", list)
    record.require(all(len(entry) == len(Ask._fields) for entry in entries), "asks")
    asks = [
        Ask(position=position, purpose=purpose, probability=probability, version=version)
        for position, purpose, probability, version in entries
    ]
    return ReviewStanding(
        asks=tuple(asks),
        on_sheet=record.array("on_sheet", None),
        corrected=record.part("corrected", int),
        relabelled=record.part("relabelled", int),
        changes=record.part("changes", dict),
        remaining=record.part("remaining", tuple | None),
        worth_continuing=record.part("worth_continuing", bool),
        outlook=record.part("outlook", str),
    )


def _write_vectors(column: ColumnVectors) -> dict[str, Any]:
    return {"model": column.model, "vectors": column.vectors}


def _read_vectors(record: Record) -> ColumnVectors:
    return ColumnVectors(model=record.part("model", Pretrained), vectors=numbers_in(record, "vectors", None, None))


def _write_lineage(lineage: Lineage) -> dict[str, Any]:
    return {"version": lineage.version, "since_version": lineage.since_version}


def _read_lineage(record: Record) -> Lineage:
    return Lineage(version=record.part("version", int), since_version=record.array("since_version", None))


def _write_partitioning(partitioning: Partitioning) -> dict[str, Any]:
    return {
        "sizes": partitioning.sizes,
        "token": partitioning.token,
        "origin": partitioning.origin,
        "stamp": partitioning.stamp,
    }


def _read_partitioning(record: Record) -> Partitioning:
    return Partitioning(
        sizes=record.array("sizes", None),
        token=record.part("token", str),
        origin=record.part("origin", str),
        stamp=record.part("stamp", str),
    )


FORMS: list[Form[Any]] = [
    Form("audit", Audit, _write_audit, _read_audit),
    Form("review-standing", ReviewStanding, _write_standing, _read_standing),
    Form("column-vectors", ColumnVectors, _write_vectors, _read_vectors),
    Form("lineage", Lineage, _write_lineage, _read_lineage),
    Form("partitioning", Partitioning, _write_partitioning, _read_partitioning),
]


def _write(files: InputFiles) -> dict[str, Any]:
    request = files.request
    return {
        "paths": files.paths,
        "checksums": files.checksums,
        "header_names": tuple(request.wanted),
        "columns": None if request.columns is None else tuple(request.columns),
        "encoding": request.encoding,
        "sheet": request.sheet,
    }


def _read(record: Record) -> InputFiles:
    paths = record.parts("paths", str)
    checksums = record.parts("checksums", str)
    record.require(len(checksums) == len(paths) > 0, "checksums")
    request = Request(
        wanted=record.parts("header_names", str),
        columns=None if record["columns"] is None else record.parts("columns", str),
        encoding=record.part("encoding", str | None),
        sheet=record.part("sheet", str | None),
    )
    return InputFiles(paths=paths, checksums=checksums, request=request)


INPUT_FORMS: list[Form[Any]] = [Form("input-files", InputFiles, _write, _read)]
