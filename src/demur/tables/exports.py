"""The labelling tools whose exports demur knows by their columns, in whichever format they were saved."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from demur.tables.formats import argilla, label_studio


@dataclass(frozen=True, kw_only=True)
class Tool:
    """Its exports have a line for each answer, and columns that describe the work."""

    name: str
    item: str
    question: str = ""  # takes the place of `item` where the status is itself the answer
    gold: str = ""  # the column of known answers to the question {}
    # Bookkeeping that only some exports have, under names that an item's own data may have. So the cells must match.
    optional: Mapping[str, str] = field(default_factory=dict)
    # These are patterns for the names of columns.
    marks: Collection[str]  # all of its exports have each
    annotator: str
    bookkeeping: str
    status: str = ""  # says whether an answer counts


ARGILLA = Tool(
    name="an Argilla export",
    marks=(rf"{argilla.SERVER_ID}|.+\.responses\.users",),
    item=argilla.RECORD,
    annotator=argilla.ANNOTATOR,
    bookkeeping=argilla.BOOKKEEPING,
)
TOOLS = (
    Tool(
        name="a Label Studio export",
        marks=(label_studio.TASK, *label_studio.OF_ANNOTATION),
        item=label_studio.TASK,
        annotator=label_studio.ANNOTATOR,
        bookkeeping="|".join(
            (label_studio.TASK, *label_studio.OF_ANNOTATION, label_studio.IS_GOLD, "was_cancelled", "last_action")
        ),
        status="was_cancelled|last_action",
        gold=label_studio.IS_GOLD,
        optional={"agreement": r"[\d.,]+", "history": r"""(?s)\[\]|\[\s*\{.*["'](?:result|action)["'].*"""},
    ),
    ARGILLA,
    Tool(
        name="an MTurk batch",
        marks=("HITId", "WorkerId", r"AssignmentStatus|Input\..+"),
        item="HITId",
        annotator="WorkerId",
        bookkeeping=r"(?!Input\.).*",  # a worker's other answers are no more a part of the item than their time
        status="AssignmentStatus",
    ),
    Tool(
        name="a Toloka export",
        marks=("INPUT:.+", "OUTPUT:.+"),
        item="ASSIGNMENT:task_id",
        annotator="ASSIGNMENT:(worker|user)_id",
        bookkeeping="[A-Z]+(?<!INPUT):.*",
        status="ASSIGNMENT:status",
        gold="GOLDEN:{}",
    ),
    Tool(
        name="a Prodigy export",
        marks=("_input_hash", "_task_hash", "answer"),
        item="_input_hash",
        question="_task_hash",
        annotator="_annotator_id|_session_id",
        bookkeeping=r"_.+|answer|accept|options|flagged|score|priority|versions|sessions|config(\..+)?"
        r"|meta\.(score|pattern)",
        status="answer",
    ),
    Tool(
        name="an Appen report",
        marks=("_unit_id",),
        item="_unit_id",
        annotator="_worker_id",
        bookkeeping="_.+|.+_gold(_reason)?|.+:confidence",
        status="_tainted",
        gold="{}_gold",
    ),
    Tool(
        name="a doccano export",
        marks=("id", "text|data", "label", "Comments|annotation_approver"),
        item="id",
        annotator="user",
        bookkeeping="id|user|Comments|annotation_approver",
    ),
)


def matching(pattern: str, columns: Collection[str]) -> list[str]:
    return list(filter(re.compile(pattern).fullmatch, columns))


def tool_of(columns: Collection[str]) -> Tool | None:
    return next((tool for tool in TOOLS if all(matching(mark, columns) for mark in tool.marks)), None)


def bookkeeping_in(columns: Collection[str]) -> list[str]:
    """Those that a tool wrote about the work. They are never features, so nothing in them is worth refusing."""
    tool = tool_of(columns)
    return [] if tool is None else matching(tool.bookkeeping, columns)
