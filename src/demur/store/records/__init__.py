"""The only kinds of thing that a saved file can hold, each with its record in the current format version."""

from typing import Any

from demur._core.errors import InputError
from demur.store.record import Record, rebuilt
from demur.store.records import (
    audit_records,
    check_records,
    classifier_records,
    estimate_records,
    input_records,
    review_records,
    scorer_records,
    svm_records,
    vote_records,
)

FORMS = [
    *estimate_records.FORMS,
    *check_records.FORMS,
    *review_records.FORMS,
    *vote_records.FORMS,
    *scorer_records.FORMS,
    *classifier_records.FORMS,
    *svm_records.FORMS,
    *audit_records.FORMS,
    *input_records.FORMS,
]
FORMS_BY_CLASS = {form.cls: form for form in FORMS}
_FORMS_BY_KIND = {form.kind: form for form in FORMS}


def from_records(content: Any) -> Any:
    """The objects that these records describe."""
    return rebuilt(content, _read)


def _read(record: Record) -> Any:
    if record.kind not in _FORMS_BY_KIND:
        raise InputError(f"This file holds a {record.kind!r}, which this demur does not know. Upgrade demur.")
    return _FORMS_BY_KIND[record.kind].read(record)
