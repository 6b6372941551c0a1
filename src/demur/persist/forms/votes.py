"""The saved forms of votes. A is the number of annotators, K that of classes, and v that of votes.

combined-votes
    `findings`, which have a `panel`.
panel
    The votes: `item`, `annotator` and `label` (v), each a code, in that order; `item_count`; the names of the
    `annotators` (A); and `classes` (K). `is_slices`, if they are the slices of a table with one label a row;
    `used_features`, if a model of the features had a say in the fit. For each annotator:
    `flip_matrices` (A, K, K); `accuracy`, NaN if unknown; `doubt` (A, 2), how far it may lie below and
    above that; and `closest`, the annotator whose votes they share, or -1.
"""

from typing import Any

import numpy as np

from demur._core.votes import VoteTable
from demur.noise.estimate import NoiseEstimate
from demur.noise.panel import Panel
from demur.persist.forms.checks import are_codes
from demur.persist.record import Form, Record
from demur.votes.combined import CombinedVotes


def _write_combined(combined: CombinedVotes) -> dict[str, Any]:
    return {"findings": combined.estimate}


def _read_combined(record: Record) -> CombinedVotes:
    findings = record.part("findings", NoiseEstimate)
    record.require(findings._has_votes, "findings")
    return CombinedVotes(findings)


def _write_panel(panel: Panel) -> dict[str, Any]:
    table = panel.table
    return {
        "item": table.item,
        "annotator": table.annotator,
        "label": table.label,
        "item_count": table.item_count,
        "annotators": table.annotators,
        "classes": table.classes,
        "is_slices": panel.is_slices,
        "used_features": panel.used_features,
        "flip_matrices": panel.flip_matrices,
        "accuracy": panel.accuracy,
        "doubt": panel.doubt,
        "closest": panel.closest,
    }


def _read_panel(record: Record) -> Panel:
    votes = len(record.array("item", None))
    annotators = len(record.array("annotators", None))
    classes = len(record.array("classes", None))
    item_count = record.part("item_count", int)
    for name, count in [("item", item_count), ("annotator", annotators), ("label", classes)]:
        record.require(are_codes(record.array(name, votes), least=0, most=count - 1), name)
    record.require((np.diff(record["item"]) >= 0).all(), "item")
    record.require(are_codes(record.array("closest", annotators), least=-1, most=annotators - 1), "closest")
    table = VoteTable(
        item=record["item"],
        annotator=record["annotator"],
        label=record["label"],
        item_count=item_count,
        annotators=record["annotators"],
        classes=record["classes"],
    )
    return Panel(
        table=table,
        is_slices=record.part("is_slices", bool),
        used_features=record.part("used_features", bool),
        flip_matrices=record.array("flip_matrices", annotators, classes, classes),
        accuracy=record.array("accuracy", annotators),
        doubt=record.array("doubt", annotators, 2),
        closest=record["closest"],
    )


FORMS: list[Form[Any]] = [
    Form("combined-votes", CombinedVotes, _write_combined, _read_combined),
    Form("panel", Panel, _write_panel, _read_panel),
]
