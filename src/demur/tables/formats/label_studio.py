"""Label Studio's full JSON export, as the lines that its CSV export has: one for each annotation."""

from collections.abc import Iterator
from typing import Any

from demur._core.errors import InputError
from demur.tables.formats.json_document import Record

TASK = "id"
ANNOTATOR = "annotator"
UPDATED = "updated_at"
OF_ANNOTATION = (ANNOTATOR, "annotation_id", "created_at", UPDATED, "lead_time")

_ANSWER_KEYS = ("choices", "rating", "taxonomy")  # of the tags that give a whole task a class
_KEYS_OF_IMPORT = {"data", "id", "meta", "annotations", "predictions"}


def is_task(value: Any) -> bool:
    """Whether it is a task as Label Studio exports it, or as it is imported there."""
    if not isinstance(value, dict) or not isinstance(value.get("data"), dict):
        return False
    annotations = value.get("annotations")
    if not isinstance(annotations, list):
        return "predictions" in value and value.keys() <= _KEYS_OF_IMPORT
    return all(isinstance(annotation, dict) and "result" in annotation for annotation in annotations)


def lines_of(task: Record, number: int, questions: list[str]) -> Iterator[Record]:
    """A skip has no line, and a task that nobody answered has one without a label. New `questions` are added."""
    try:
        annotations = [one for one in task.get("annotations") or () if not one.get("was_cancelled")]
        for annotation in annotations or [{}]:
            answers = dict(_answers(annotation))
            questions += [name for name in answers if name not in questions]
            ours = {TASK: task.get("id", number), **answers, **_bookkeeping(annotation)}
            taken = {*ours, *questions}
            yield {f"data.{key}" if key in taken else key: value for key, value in task["data"].items()} | ours
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"Row {number:,} is not a Label Studio task, as the first is. Export them again.") from None


def _answers(annotation: Record) -> Iterator[tuple[str, Any]]:
    """A choice that belongs to a region, such as a box or a span, is not about the task."""
    for result in annotation.get("result") or ():
        value = result.get("value") or {}
        kind = result.get("type")
        if kind in _ANSWER_KEYS and value.keys() == {kind}:
            answer = [" > ".join(path) for path in value[kind]] if kind == "taxonomy" else value[kind]
            is_single = isinstance(answer, list) and len(answer) == 1
            yield str(result["from_name"]), answer[0] if is_single else answer


def _bookkeeping(annotation: Record) -> Record:
    who = annotation.get("completed_by")
    own = {ANNOTATOR: who.get("id") if isinstance(who, dict) else who, "annotation_id": annotation.get("id")}
    return {key: own.get(key, annotation.get(key)) for key in OF_ANNOTATION}
