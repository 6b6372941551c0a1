"""The record of an audit folder's state.

audit
    The current estimate, the plan, the audited table's files and columns, the answers by position, where each row's
    cells are in cells.bin, and the checksums of the folder's files. One that was made on Dask has a `partitioning`.
"""

from typing import Any

from demur._core.errors import Notice
from demur._core.file_rows import FileRows
from demur.audit.row_store import Partitioning
from demur.noise.estimate import CheckPlan, NoiseEstimate
from demur.store.audit_state import Audit, CellIndex, Source
from demur.store.record import Form, Record


def _write_audit(audit: Audit) -> dict[str, Any]:
    assert audit.cell_index is not None
    return {
        "estimate": audit.estimate,
        "plan": audit.plan,
        "file_rows": audit.source.file_rows,
        "label_column": audit.source.label,
        "column_uses": audit.source.uses,
        "reading_notices": audit.source.notices,
        "answers": audit.answers,
        "answer_notices": audit.check_notices,
        "cell_offsets": audit.cell_index.offsets,
        "cell_positions": audit.cell_index.held,
        "checksums": audit.checksums,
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
    )
    return Audit(
        estimate=record.part("estimate", NoiseEstimate),
        plan=record.part("plan", CheckPlan),
        source=source,
        answers=record.part("answers", dict),
        check_notices=record.parts("answer_notices", Notice),
        partitioning=record.part("partitioning", Partitioning | None),
        cell_index=CellIndex(offsets=offsets, held=held),
        checksums=record.part("checksums", dict),
    )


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
    Form("partitioning", Partitioning, _write_partitioning, _read_partitioning),
]
