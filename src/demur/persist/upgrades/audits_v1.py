"""The audit folders of format version 1, as records of version 2."""

from typing import Any

from demur.persist.record import Record, Upgrade, rebuilt

_ROWS_ON_DASK = (
    "This estimate was made on Dask, and a saved or copied one has the rates but not the rows. Use the original, or "
    "write its rows_frame() to Parquet before saving."
)


def _partitions(old: Record) -> Record:
    """`sizes` is no part of the new record. It is there for `_cluster_audit` to find."""
    sizes = old.array("sizes", None)
    return Record("absent-rows", {"count": int(sizes.sum()), "reason": _ROWS_ON_DASK, "sizes": sizes})


def _audit(old: Record) -> Record:
    return Record("audit", _shared_fields(old) | {"cell_positions": None, "partitioning": None})


def _cluster_audit(old: Record) -> Record:
    rows = old.part("estimate", Record).part("findings", Record).part("rows", Record)
    partitioning = {"sizes": rows["sizes"], "token": old["token"], "origin": old["origin"], "stamp": old["stamp"]}
    own_fields = {"cell_positions": old["held"], "partitioning": Record("partitioning", partitioning)}
    return Record("audit", _shared_fields(old) | own_fields)


def _with_random_mistakes(record: Record) -> Record:
    return Record("findings", {**record.fields, "random_mistakes": True}) if record.kind == "findings" else record


def _shared_fields(old: Record) -> dict[str, Any]:
    source = old.part("source", Record)
    results = [old["estimate"], old["plan"]]
    if source["label"] is None:  # one file for each class
        results = rebuilt(results, _with_random_mistakes)
    estimate, plan = results
    return {
        "estimate": estimate,
        "plan": plan,
        "file_rows": source["file_rows"],
        "label_column": source["label"],
        "column_uses": source["uses"],
        "reading_notices": source["notices"],
        "answers": old["answers"],
        "answer_notices": old["check_notices"],
        "review": None,
        "lineage": None,
        "picture_folders": {},
        "vectors": {},
        "input_files": None,
        "cell_offsets": old["offsets"],
        "checksums": old["checksums"],
    }


UPGRADES: dict[str, Upgrade] = {"partitions": _partitions, "audit": _audit, "cluster-audit": _cluster_audit}
