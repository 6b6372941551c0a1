"""Label Studio's full JSON export, as the lines that its CSV export has: one for each annotation."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from demur._core.cells.lists import LEVELS
from demur._core.errors import InputError
from demur.tables.formats.base import Record

TASK = "id"
ANNOTATOR = "annotator"
UPDATED = "updated_at"
OF_ANNOTATION = (ANNOTATOR, "annotation_id", "created_at", UPDATED, "lead_time")
IS_GOLD = "is_ground_truth"  # only on the lines of annotations that are marked so

_ANSWER_KEYS = ("choices", "rating", "taxonomy")  # of the tags that give a whole task a class
_NO_TASK = (AttributeError, KeyError, TypeError)
_KEYS_OF_IMPORT = {"data", "id", "meta", "annotations", "predictions"}


def is_task(value: Any) -> bool:
    """Whether it is a task as Label Studio exports it, or as it is imported there."""
    if not isinstance(value, dict) or not isinstance(value.get("data"), dict):
        return False
    annotations = value.get("annotations")
    if not isinstance(annotations, list):
        return "predictions" in value and value.keys() <= _KEYS_OF_IMPORT
    return all(isinstance(annotation, dict) and "result" in annotation for annotation in annotations)


def questions_of(tasks: Iterable[Any]) -> dict[str, Record]:
    """For each question that anyone answered, one of its results."""
    questions: dict[str, Record] = {}
    for task in tasks:
        with suppress(*_NO_TASK):  # `lines_of` names it
            for annotation in _annotations(task):
                questions = _results(annotation) | questions
    return questions


def lines_of(task: Record, number: int, questions: Iterable[str]) -> Iterator[Record]:
    """A skip has no line, and a task that nobody answered has one without a label."""
    try:
        for annotation in _annotations(task):
            answers = {question: _answer(result) for question, result in _results(annotation).items()}
            ours = {TASK: task.get("id", number), **answers, **_bookkeeping(annotation)}
            taken = {*ours, *questions}
            yield {f"data.{key}" if key in taken else key: value for key, value in task["data"].items()} | ours
    except _NO_TASK:
        raise InputError(f"Row {number:,} is not a Label Studio task, as the first is. Export them again.") from None


def with_lines(
    tasks: Iterable[Record],
    lines: Iterator[Record],
    labels: Sequence[str],
    added: Sequence[str],
    questions: dict[str, Record],
) -> Iterator[Record]:
    """The tasks with the `labels` of these lines. The `added` keys go into `data`, as lists for several lines."""
    for task in tasks:
        own = [(annotation, next(lines)) for annotation in _annotations(task)]
        for (annotation, line), label in product(own, labels):
            if label not in questions:
                key = label if label in line else label.partition(".")[0]
                if key in line:
                    task["data"][key if key in task["data"] else key.removeprefix("data.")] = line[key]
            elif line.get(label) != ((old := _results(annotation).get(label)) and _answer(old)):
                _set_answer(task, annotation, questions[label], line.get(label))
        for key in added:
            task["data"][key] = [line[key] for _, line in own] if len(own) > 1 else own[0][1][key]
        yield task


def _set_answer(task: Record, annotation: Record, example: Record, answer: Any) -> None:
    kind = example["type"]
    answers = answer if isinstance(answer, list) else [] if answer is None else [answer]
    paths = [str(one).split(LEVELS) for one in answers]
    value = {kind: {"choices": answers, "rating": answer, "taxonomy": paths}[kind]}
    if result := _results(annotation).get(str(example["from_name"])):
        result["value"] = value
        return
    if not annotation:
        task["annotations"] = [*(task.get("annotations") or ()), annotation]
    result = {key: example.get(key) for key in ("from_name", "to_name", "type")}
    annotation["result"] = [*(annotation.get("result") or ()), result | {"value": value}]


def _annotations(task: Record) -> list[Record]:
    return [one for one in task.get("annotations") or () if not _is_withdrawn(one)] or [{}]


def _is_withdrawn(annotation: Record) -> bool:
    """Skipped, or rejected by a reviewer and not mended since."""
    reviews = sorted(annotation.get("reviews") or (), key=lambda review: review.get("created_at") or "")
    by_review = "rejected" if reviews and reviews[-1].get("accepted") is False else None
    return bool(annotation.get("was_cancelled")) or (annotation.get("last_action") or by_review) == "rejected"


def _results(annotation: Record) -> dict[str, Record]:
    """By question. A choice that belongs to a region, such as a box or a span, is not about the task."""
    results = (one for one in annotation.get("result") or () if one.get("type") in _ANSWER_KEYS)
    return {str(one["from_name"]): one for one in results if (one.get("value") or {}).keys() == {one["type"]}}


def _answer(result: Record) -> Any:
    answer = result["value"][result["type"]]
    if result["type"] == "taxonomy":
        answer = [LEVELS.join(path) for path in answer]
    return answer[0] if isinstance(answer, list) and len(answer) == 1 else answer


def _bookkeeping(annotation: Record) -> Record:
    who = annotation.get("completed_by")
    own = {ANNOTATOR: who.get("id") if isinstance(who, dict) else who, "annotation_id": annotation.get("id")}
    gold = {IS_GOLD: True} if annotation.get("ground_truth") else {}
    return {key: own.get(key, annotation.get(key)) for key in OF_ANNOTATION} | gold
