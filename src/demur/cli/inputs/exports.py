"""Tables with a line for each answer, as labelling tools export them: which answers count, and whether they are votes.

A known tool is told by its columns. For any other, a column of annotators or of statuses is told by its name and cells.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from demur._core.cells.kinds import kind_of
from demur._core.cells.lists import list_in, sole_answer
from demur._core.cells.relabelling import free_names
from demur._core.cells.spellings import distinct_texts, fold, trimmed_texts
from demur._core.errors import InputError, Notice, listed
from demur.cli.console import note
from demur.cli.inputs.items import at_rows, codes_in, file_codes, is_steady, unlike_items, with_column, without_columns
from demur.cli.options import Roles
from demur.tables.exports import ARGILLA, Tool, matching, tool_of
from demur.tables.formats import argilla, label_studio
from demur.tables.reading import Table, naming

# Of the labelled items, the share with a second annotator from which they are votes. With fewer, most labels have
# nothing to contradict them but the features, which is what an audit of rows goes by.
_LEAST_SHARE_WITH_COMPANY = 0.5
_LEAST_SHARE_TO_COMBINE = 0.1  # the same, where the options ask for votes
_MOST_REPEATS = 0.1  # of the lines, in which an annotator has the same item again; a category has far more
_MOST_COLUMNS_COMPARED = 20
# The share of the other columns that must be alike on an item's lines, by what tells those lines apart.
_LEAST_STEADY = {"person": 0.5, "file": 0.6, "nobody": 1.0}

# Patterns for the names of columns.
_SUFFIX = r"(?:[ _.:-]?(?:id|name|email))?"
_ANNOTATOR = rf"(?i)(?:.*[ _.:-])?(?:annotator|rater|labell?er|coder){_SUFFIX}|(?:annotated|labell?ed)[ _]?by"
_WORKER = rf"(?i)(?:.*[ _.:-])?(?:worker|judge|performer|contributor){_SUFFIX}|completed[ _]?by"  # or another trade
_USER = rf"(?i)(?:user|reviewer|created[ _]?by){_SUFFIX}"  # or customers, or authors
_TASK = rf"(?i)_?(?:item|task|hit|unit|example){_SUFFIX}"
_NAME = rf"{_TASK}|.*id|(?:.*[ _.:-])?(?:file|image|url|path|question|text|key){_SUFFIX}"
_STATUS_OF_ANSWER = r"(?i)(?:annotation|assignment|answer|response|judge?ment|label|vote)[ _.:-]?(?:status|state)"
_STATUS = r"(?i)(?:(?:review|task|submission|approval|qa)[ _.:-]?)?(?:status|state)"  # or that of an order, or a loan
_OF_THE_WORK = r"(?i)(?:review|task|qa).*|.*(?:skip|taint).*"  # such a column or its cells, which no order or loan has

_WITHDRAWN = "rejected|reject|discarded|skipped|skip|ignored|ignore|cancell?ed|draft|expired|deleted|tainted"
_STANDING = "approved|accepted|accept|submitted|completed?|done|pending|reviewed|updated|labell?ed|finished|valid|ok"
_FLAG = rf"(?i)_?(?:(?:is|was)[ _]?)?(?:{_WITHDRAWN})"


def as_exported(table: Table, roles: Roles, *, takes_votes: bool) -> tuple[Table, Roles]:
    """The table without the answers that do not count, and the roles with what an export says of its own columns.

    `takes_votes` is false if an option was given that is for one label a row. Each line then stays a row.
    """
    tool = tool_of(table.readings)
    if len(roles.votes) == 1 and tool is ARGILLA:
        roles = replace(roles, label=roles.votes[0], votes=[])
    takes_votes = takes_votes and roles.by is None and (roles.weight is None or roles.prediction is not None)
    if roles.label is not None:
        read = _of_any_tool if tool is None else partial(_of_tool, tool=tool)
        table, roles = read(table, roles, table.column(roles.label), takes_votes=takes_votes)
        roles = _as_rows_if_alone(table, roles)
    elif tool is not None:
        roles = _ignoring(table, _for_tags(table, roles, tool) if roles.tags else roles, _bookkeeping(table, tool))
    if roles.gold is not None and not roles.has_votes:
        raise InputError(
            "--gold is for votes, as with --votes or --item. For the checked labels of rows that were drawn at random, "
            "use --true-labels."
        )
    return table, roles


def check_not_exported(table: Table) -> None:
    """For a folder that is to be audited on Dask, where every line would count as a row."""
    if (tool := tool_of(table.readings)) is not None:
        raise InputError(
            f"{table.name} is {tool.name}, which is read in memory. Name the files in place of the folder."
        )


def _of_tool(table: Table, roles: Roles, label: str, *, tool: Tool, takes_votes: bool) -> tuple[Table, Roles]:
    statuses = matching(tool.status, table.readings)
    table = _without_withdrawn(_with_plain_answers(table, label), label, statuses)
    table = _without_drafts(table, label) if tool is ARGILLA else table
    bookkeeping = [name for name in _bookkeeping(table, tool) if name != label]
    data = [name for name in _unnamed(table, roles) if name not in bookkeeping]
    item = roles.item or (tool.question if label in statuses else "") or tool.item
    if roles.item is None and item not in table.readings:
        table = with_column(table, item, (codes_in(table, data) + 1).astype(str))
        bookkeeping.append(item)
    is_cast = codes_in(table, [label]) >= 0
    people = {name: codes_in(table, [name])[is_cast] for name in matching(tool.annotator, table.readings)}
    annotator = next((name for name, codes in people.items() if (codes >= 0).all()), None)

    if not roles.has_votes:
        unlike = unlike_items(table, codes_in(table, [item]), data)
        who = np.flatnonzero(is_cast) if annotator is None else people[annotator]
        takes_votes = takes_votes and (roles.id is None or table.column(roles.id) == item)
        are_votes = _have_company(codes_in(table, [item, *unlike])[is_cast], who) or roles.gold is not None
        if not (are_votes and takes_votes):
            note(f"Read as {tool.name}, with a row for each line")
            if takes_votes and roles.group is None and not unlike:  # each annotator may have had a project
                _check_independent(without_columns(table, set(bookkeeping) - {item, annotator}), label, annotator)
            return table, _ignoring(table, _grouped(table, roles, item), bookkeeping)
        if unlike:
            raise InputError(
                f"{table.name}: lines with the same {item!r} differ in {listed(unlike)}, as those of two projects do. "
                f"Audit each project alone, or give every item its own {item!r}."
            )
        roles = replace(roles, item=item, annotator=annotator, id=None)
    elif roles.annotator is None and len(table.file_rows) == 1:
        roles = replace(roles, annotator=annotator)
    note(f"Read as {tool.name}, with a vote for each line")
    table, roles = _with_gold(table, roles, label, tool)
    return without_columns(table, set(bookkeeping).intersection(_unnamed(table, roles))), roles


def _for_tags(table: Table, roles: Roles, tool: Tool) -> Roles:
    """Each line stays a row. One that nobody has answered would pass for a row without tags."""
    people = [codes_in(table, [name]) >= 0 for name in matching(tool.annotator, table.readings)]
    if people and (unanswered := np.count_nonzero(~np.any(people, axis=0))):
        raise InputError(
            f"{table.name} is {tool.name}, in which nobody has answered {unanswered:,} of the items. They would count "
            "as having no tags, so export only those that were answered."
        )
    return _grouped(table, roles, tool.item) if tool.item in table.readings else roles


def _of_any_tool(table: Table, roles: Roles, label: str, *, takes_votes: bool) -> tuple[Table, Roles]:
    others = [name for name in table.readings if name != label]
    annotators = matching(_ANNOTATOR, others)
    workers = matching(_WORKER, others)
    annotator = next(iter([*annotators, *workers]), None)
    if roles.item and roles.annotator is None and len(table.file_rows) == 1 and annotator in _unnamed(table, roles):
        roles = replace(roles, annotator=annotator)
    if roles.item or annotators or (workers and matching(_TASK, others) + matching(_STATUS_OF_ANSWER, others)):
        statuses = list(_statuses(table, roles))
        table = _without_withdrawn(table, label, statuses, " If that column describes the items, name it in --keep.")
        roles = _ignoring(table, roles, statuses)
    if roles.has_votes or roles.group is not None:
        return table, roles
    if takes_votes and roles.id is None:
        _check_independent(table, label, annotator)
        return table, roles
    names = (item for item, _ in _judged_items(table, label, annotator) if table.readings[item].kind != "text")
    item = next(names, None)
    return table, roles if item is None else _grouped(table, roles, item)


def _as_rows_if_alone(table: Table, roles: Roles) -> Roles:
    """Where hardly an item has a second vote, only the features can tell how wrong the labels are."""
    if roles.item is None or roles.gold is not None or not (_unnamed(table, roles) or roles.has_own_scores):
        return roles
    item = table.column(roles.item)
    votes = np.bincount(1 + codes_in(table, [item])[codes_in(table, [str(roles.label)]) >= 0])[1:]
    if np.sum(votes > 1) >= _LEAST_SHARE_TO_COMBINE * np.sum(votes > 0):
        return roles
    note("Hardly any item has a second vote, so each line is a row")
    names = [
        *([] if table.readings[item].kind == "text" else [item]),
        *map(table.column, filter(None, [roles.annotator])),
    ]
    roles = replace(roles, item=None, annotator=None)
    return _ignoring(table, _grouped(table, roles, item) if item in names else roles, names)


def _unnamed(table: Table, roles: Roles) -> list[str]:
    named = {table.column(name) for name in (*roles.columns, *roles.ignore)}
    return [name for name in table.readings if name not in named]


def _ignoring(table: Table, roles: Roles, columns: list[str]) -> Roles:
    return replace(roles, ignore=[*roles.ignore, *(name for name in _unnamed(table, roles) if name in columns)])


def _grouped(table: Table, roles: Roles, item: str) -> Roles:
    """The lines of one item stay in one fold."""
    is_free = roles.group is None and item not in map(table.column, roles.columns)
    return replace(roles, group=item) if is_free and pd.Index(codes_in(table, [item])).has_duplicates else roles


def _bookkeeping(table: Table, tool: Tool) -> list[str]:
    own = [name for name, cells in tool.optional.items() if name in table.readings and _holds_only(table, name, cells)]
    return [*matching(tool.bookkeeping, table.readings), *own]


def _holds_only(table: Table, name: str, pattern: str) -> bool:
    return all(re.fullmatch(pattern, text.strip()) for text in distinct_texts(table.cells_of(name))[1] if text.strip())


def _with_plain_answers(table: Table, label: str) -> Table:
    """With one answer in each of the label's cells, by its name. A tool's other lists are no cause for a warning."""
    table = replace(table, notices=[notice for notice in table.notices if notice.code != "json_text"])
    table = _with_responses(table, label)
    codes, texts = distinct_texts(table.cells_of(label))
    answers = list(map(sole_answer, texts))
    return table if answers == texts else with_column(table, label, np.array(answers, object)[codes])


def _with_responses(table: Table, label: str) -> Table:
    """Argilla's flat records as a line for each response that counts, which the reader of JSON has made already."""
    columns = [name for name in (label, f"{label}.users", f"{label}.status") if name in table.readings]
    if f"{label}.users" not in columns or table.cells_of(f"{label}.users").isna().all():
        return table
    cells = zip(*(map(list_in, table.cells_of(name)) for name in columns), strict=True)
    with naming(table.name):
        lines = [
            (row, *vote)
            for row, lists in enumerate(cells)
            for vote in argilla.votes_of(*lists, number=row + 1) or [(None, None)]
        ]
    rows, users, labels = map(list, zip(*lines, strict=True))
    table = at_rows(without_columns(table, columns[1:]), np.array(rows))
    return with_column(with_column(table, label, labels), argilla.ANNOTATOR, users)


def _statuses(table: Table, roles: Roles) -> Iterator[str]:
    """The columns that say whether an answer counts. One that is alike on all of an item's lines describes the item.

    Where each item has one line, only its name or its words can tell.
    """
    ignored, kept = ([table.column(name) for name in names] for names in (roles.ignore, roles.keep))
    free = [name for name in (*_unnamed(table, roles), *ignored) if name not in kept]
    yield from matching(_STATUS_OF_ANSWER, free)
    found = [name for name in matching(_STATUS, free) if _holds_only(table, name, f"(?i){_WITHDRAWN}|{_STANDING}")]
    found += [name for name in matching(_FLAG, free) if _holds_only(table, name, "(?i)true|false|yes|no|0|1")]
    for name in found:
        if roles.item and _often_repeats(table, roles.item):
            if codes_in(table, [roles.item, name]).max() > codes_in(table, [roles.item]).max():
                yield name
        elif matching(_OF_THE_WORK, [name, *distinct_texts(table.cells_of(name))[1]]):
            yield name
        elif name not in ignored and _are_withdrawn(table, name).any():
            raise InputError(
                f"{table.name}: the column {name!r} may mark answers that do not count, or may describe the items. If "
                f"it is about the items, add --keep {name} or --ignore {name}. If it is about the answers, rename it "
                "answer_status."
            )


def _are_withdrawn(table: Table, name: str, label: str | None = None) -> np.ndarray:
    words = "ignore" if name == label else "true|yes|1" if re.fullmatch(_FLAG, name) else _WITHDRAWN
    codes, texts = distinct_texts(table.cells_of(name))
    return np.array([bool(re.fullmatch(words, fold(text))) for text in texts])[codes]


def _without_withdrawn(table: Table, label: str, statuses: list[str], way_out: str = "") -> Table:
    is_withdrawn = np.zeros(len(table.frame), dtype=bool)
    for name in statuses:
        is_withdrawn |= _are_withdrawn(table, name, label)
    reason = f"{listed(statuses)} marks them as rejected or unfinished.{way_out}"
    return _without_answers(table, label, is_withdrawn, reason)


def _without_drafts(table: Table, label: str) -> Table:
    """Argilla's nested records give no status for a response. But one with enough submitted ones is never pending."""
    if not label.startswith("responses.") or not {"status", argilla.RECORD} <= table.readings.keys():
        return table
    records = codes_in(table, [argilla.RECORD])
    responses = np.bincount(records + 1, codes_in(table, [label]) >= 0).astype(int)[records + 1]
    is_completed = (trimmed_texts(table.cells_of("status")) == "completed") & (responses > 0)
    enough = np.bincount(responses[is_completed], 1 / responses[is_completed], minlength=1).argmax()  # for most records
    has_draft = ~is_completed & (responses >= enough) & (enough > 0)
    if enough > 1 and has_draft.any():
        raise InputError(
            f"{table.name} has drafts or discarded responses, and does not say which they are. Export from Argilla "
            "with to_list(flatten=True) or to_datasets()."
        )
    return _without_answers(table, label, has_draft, "their records are pending, as after a draft or a discard.")


def _without_answers(table: Table, label: str, is_withdrawn: np.ndarray, reason: str) -> Table:
    """The line stays, so that its item does, and loses its label."""
    if not is_withdrawn.any():
        return table
    message = f"{is_withdrawn.sum():,} answers do not count, since {reason}"
    table = with_column(table, label, np.where(is_withdrawn, "", trimmed_texts(table.cells_of(label))))
    return replace(table, notices=[*table.notices, Notice("abstentions", message)])


def _with_gold(table: Table, roles: Roles, label: str, tool: Tool) -> tuple[Table, Roles]:
    """With the export's own known answers. Those that no vote is for, such as a choice of two, are passed over."""
    labels = trimmed_texts(table.cells_of(label))
    free = _unnamed(table, roles)
    name = tool.gold.format(label.removeprefix("OUTPUT:"))
    if roles.gold is not None or name not in free:
        return table, roles
    known = trimmed_texts(table.cells_of(name))
    if name == label_studio.IS_GOLD:
        known = np.where(pd.notna(known), labels, "")
        (name,) = free_names(["gold"], table.readings)
    is_voted = pd.Series(known).isin(set(labels) - {None})
    if not is_voted.any():
        return table, roles
    return with_column(table, name, np.where(is_voted, known, "")), replace(roles, gold=name)


def _have_company(items: np.ndarray, who: np.ndarray) -> bool:
    """Whether enough items have a second annotator. Both arguments have a code for each vote."""
    annotators = pd.Series(who).groupby(items).nunique().drop(-1, errors="ignore")
    return bool((annotators > 1).mean() >= _LEAST_SHARE_WITH_COMPANY)


def _check_independent(table: Table, label: str, annotator: str | None) -> None:
    for item, who in _judged_items(table, label, annotator):
        options = f"--item {item}" if who is None else f"--item {item} --annotator {who}"
        raise InputError(
            f"{table.name}: the lines seem to be several people's answers on each {item!r}, and so are not independent "
            f"rows. To combine them as votes, add {options}. To keep a row for each line, add --group {item}."
        )


def _judged_items(table: Table, label: str, annotator: str | None) -> Iterator[tuple[str, str | None]]:
    """Each column whose values are judged by several people, once by each, and the column of those people if any."""
    others = [name for name in table.readings if name not in (label, annotator)]
    texts = [name for name in others if table.readings[name].kind == "text"]
    tasks = matching(_TASK, others)
    users = matching(_USER, others)
    has_several_files = len(table.file_rows) > 1
    names = matching(_NAME, others) if annotator or has_several_files else []
    prose = texts if annotator or users or has_several_files else []
    for item in list(dict.fromkeys([*tasks, *names, *prose]))[:_MOST_COLUMNS_COMPARED]:
        if not _often_repeats(table, item):
            continue
        items = codes_in(table, [item])
        is_text = kind_of(table.frame[item].drop_duplicates()) == "text"
        who = annotator or (users[0] if users and (is_text or item in tasks) else None)
        is_cast = codes_in(table, [label]) >= 0
        if who is not None and _have_each_once(items[is_cast], codes_in(table, [who])[is_cast]):
            least_steady = 0.0 if annotator is not None and item in tasks else _LEAST_STEADY["person"]
        elif has_several_files and _have_each_once(items[is_cast], file_codes(table)[is_cast]):
            who, least_steady = None, _LEAST_STEADY["file"]
        elif who is None and item in tasks and not is_steady(table, label, items):
            least_steady = _LEAST_STEADY["nobody"]
        else:
            continue
        compared = [name for name in (texts if is_text else others) if name not in (item, who)]
        varying = [name for name in compared[:_MOST_COLUMNS_COMPARED] if codes_in(table, [name]).max() > 0]
        if np.mean([is_steady(table, name, items) for name in varying] or [True]) >= least_steady:
            yield item, who


def _often_repeats(table: Table, name: str) -> bool:
    """Whether the column has few enough different values for its items to have company."""
    cells = table.frame[table.column(name)]
    return bool(0 < cells.nunique() * (1 + _LEAST_SHARE_WITH_COMPANY) <= len(cells))


def _have_each_once(items: np.ndarray, who: np.ndarray) -> bool:
    repeats = pd.DataFrame({"item": items, "who": who}).duplicated().mean()
    return bool(repeats <= _MOST_REPEATS) and _have_company(items, who)
