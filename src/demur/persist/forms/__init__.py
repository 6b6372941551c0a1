"""The only kinds of thing that a saved file can hold, each with its record in the current format version."""

from dataclasses import replace
from typing import Any

from demur._core.errors import InputError
from demur.classifiers.table_model import BuiltInClassifier
from demur.classifiers.tags import Tagger
from demur.persist.forms import audits, checks, classifiers, estimates, scorers, svms, tags
from demur.persist.record import Form, Record, rebuilt
from demur.persist.rowless import without_rows

FORMS = [
    *estimates.FORMS,
    *checks.FORMS,
    *scorers.FORMS,
    *classifiers.FORMS,
    *svms.FORMS,
    *tags.FORMS,
    *audits.FORMS,
]


def _without_rows(form: Form[Any]) -> Form[Any]:
    return replace(form, write=lambda model: form.write(without_rows(model)))


FORMS_BY_CLASS = {
    form.cls: _without_rows(form) if issubclass(form.cls, BuiltInClassifier | Tagger) else form for form in FORMS
}
_FORMS_BY_KIND = {form.kind: form for form in FORMS}


def from_records(content: Any) -> Any:
    """The objects that these records describe."""
    return rebuilt(content, _read)


def _read(record: Record) -> Any:
    if record.kind not in _FORMS_BY_KIND:
        raise InputError(f"This file holds a {record.kind!r}, which this demur does not know. Upgrade demur.")
    return _FORMS_BY_KIND[record.kind].read(record)
