"""The saved form of an audit folder's state."""

from typing import Any

from demur._core.errors import Notice
from demur._core.rows import FileRows
from demur.audit.row_store import Partitioning
from demur.persist.fields import Array, ByName, Field, Many, Part, Table, declare
from demur.persist.record import Form
from demur.pretrained.column_vectors import ColumnVectors
from demur.pretrained.identity import Pretrained
from demur.review.brief import Brief
from demur.review.plan import CheckPlan
from demur.survey.looks import Ask
from demur.tables.formats.base import Request
from demur.workspace.state import Audit, Focus, InputFiles, Legacy, Lineage, Source


def _tuple_or_none(items: Any) -> tuple[Any, ...] | None:
    return None if items is None else tuple(items)


FORMS: list[Form[Any]] = [
    declare(
        "audit",
        Audit,
        Field("plan", CheckPlan),
        Table(
            "source",
            Source,
            Table("files", FileRows, Field("file_rows", ByName(object, "files"), "counts")),
            Field("label_column", str | None, "label"),
            Field("column_uses", dict, "uses"),
            Field("reading_notices", Many(Notice), "notices", read=tuple),
            Field("hidden_columns", Many(str), "hidden", read=tuple),
            Field(
                "picture_folders",
                ByName(Many(str, "files")),
                check=lambda source: source.picture_folders.keys() <= source.uses.keys(),
            ),
        ),
        Field(
            "vectors",
            ByName(Part(ColumnVectors, vectors=Array("rows _"))),
            check=lambda audit: audit.vectors.keys() <= audit.source.uses.keys(),
        ),
        Field("brief", Brief | None, read=lambda brief: brief or Brief()),
        Table(
            "focus",
            Focus,
            Field("by", str | None),
            Field("positive", str | None),
            Field("width", float | None),
        ),
        Field("lineage", Lineage | None),
        Field("checksums", dict),
        Field("input_files", InputFiles | None),
        Field("made_in", str | None),
        Field("partitioning", Partitioning | None),
        Field("legacy", Legacy | None),
    ),
    declare(
        "legacy",
        Legacy,
        Field("answers", dict),
        Field(
            "asks",
            Many(Many(object, "4")),
            read=lambda asks: tuple(Ask(*ask) for ask in asks),
            write=lambda old: list(map(list, old.asks)),
        ),
        Field("on_sheet", Array("_")),
        Field("cell_positions", Array("_") | None, "held"),
    ),
    declare(
        "column-vectors", ColumnVectors, Field("model", Pretrained), Field("vectors", Array("rows dimensions", "f"))
    ),
    declare("lineage", Lineage, Field("version", int), Field("since_version", Array("rows"))),
    declare(
        "partitioning",
        Partitioning,
        Field("sizes", Array("parts")),
        Field("token", str),
        Field("origin", str),
        Field("stamp", str),
    ),
    declare(
        "input-files",
        InputFiles,
        Field("paths", Many(str, "files"), read=tuple, check=lambda files: len(files.paths) > 0),
        Field("checksums", Many(str, "files"), read=tuple),
        Table(
            "request",
            Request,
            Field("header_names", Many(str), "wanted", write=lambda request: tuple(request.wanted), read=tuple),
            Field("columns", Many(str) | None, write=lambda request: _tuple_or_none(request.columns)),
            Field("encoding", str | None),
            Field("sheet", str | None),
        ),
    ),
]
