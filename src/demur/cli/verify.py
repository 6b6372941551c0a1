"""`demur verify`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from demur._core.errors import InputError, listed
from demur.cli import options
from demur.cli.console import Paragraph, log, note, progress, show, warn
from demur.cli.options import FocusOptions

if TYPE_CHECKING:
    from demur.workspace.folder import AuditFolder
    from demur.workspace.log import Seat


def verify(
    folder: options.AuditFolder,
    *,
    more: Annotated[
        int | None, Option("--more", metavar="N", min=1, help="Also draw N more rows, and add them to check.csv.")
    ] = None,
    next_looks: Annotated[
        int | None, Option("--next", metavar="N", min=1, help="Also add the review's next N looks to check.csv.")
    ] = None,
    checker: Annotated[
        list[str] | None,
        Option(
            "--checker",
            metavar="NAME",
            help="Who shares --next, in check-NAME.csv, or filled in each copy. Repeatable.",
        ),
    ] = None,
    tasks: Annotated[
        Path | None,
        Option("--tasks", metavar="FILE", help="Write the added rows, or else all open ones, as Label Studio tasks."),
    ] = None,
    answers: Annotated[
        list[Path] | None,
        Option("--answers", metavar="FILE", help="A copy of a sheet, or an export of tasks. Repeatable."),
    ] = None,
    settle: Annotated[
        list[str] | None,
        Option("--settle", metavar="ROW=LABEL", help="Settle a row of rows.csv for good. ROW= undoes it. Repeatable."),
    ] = None,
    add_class: Annotated[
        list[str] | None,
        Option("--add-class", metavar="LABEL", help="A class or tag that no row has, for answers to name. Repeatable."),
    ] = None,
    focus: FocusOptions,
    fail_above: Annotated[
        list[str] | None,
        Option(
            "--fail-above",
            metavar="[LABEL=]SHARE",
            help="Exit 1 if more than this share may be wrong, or may truly be of this class. Repeatable.",
        ),
    ] = None,
    fail_below: Annotated[
        list[str] | None,
        Option(
            "--fail-below",
            metavar="LABEL=SHARE",
            help="Exit 1 if less may truly be of this class. Of grades, also mean=GRADE. Repeatable.",
        ),
    ] = None,
    segment: Annotated[
        list[str] | None,
        Option("--segment", metavar="NAME", help="Put those limits on this segment of --by. Repeatable."),
    ] = None,
    scheduler: options.Scheduler = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    as_json: options.Json = False,
) -> None:
    """Update an audit from the answers in its check sheets.

    The result then assumes nothing about how mistakes arise. A partly filled file will do. The audited table is
    needed only for a gate. --by, --positive and --width hold for this run alone.
    """
    answers = answers or []
    wanted = max(more or 0, next_looks or 0)
    with progress():
        from demur.cli.gate import Gate
        from demur.cli.standing import show_standing
        from demur.report.pages.audit import folder_page
        from demur.workspace.folder import AuditFolder
        from demur.workspace.intake import checked_name
        from demur.workspace.label_studio import Tasks, is_export

        names = list(map(checked_name, checker or []))
        if len({name.casefold() for name in names}) < len(names):
            raise InputError(f"--checker names someone twice, whatever the case: {listed(names)}.")
        exports = list(filter(is_export, answers))
        if names and not (next_looks or tasks) and answers == exports:
            raise InputError("--checker goes with --next N, with --tasks, or with copies of a sheet in --answers.")
        task_files = {} if tasks is None else _task_files(tasks, names, folder, answers)
        log.info("Reading %s", folder)
        opened = AuditFolder.load(folder)
        for label in add_class or []:
            opened.add_class(label)
        opened.refocus(focus.over(opened.focus, list(opened.audit.source.uses), opened.audit.classes))
        gate = Gate.of(opened, above=fail_above or [], below=fail_below or [], segments=segment or [])
        copies = _copies([path for path in answers if path not in exports], names, opened)
        settled = dict(_settlement(text, opened) for text in settle or [])
        with opened.lock.held(), opened.workers(scheduler):
            opened.take_in(encoding=encoding, sheet=sheet)
            opened.hand_in(copies, encoding=encoding, sheet=sheet)
            for path in exports:
                history = opened.history
                entries, notices = Tasks(opened.form, opened.authority).new_entries(path, history, encoding=encoding)
                opened.add_entries(entries, history)
                opened.notices += notices
            opened.settle(settled)
            history = opened.history
            has_figures = opened.audit.plan.estimate.check is not None or opened.audit.brief.earlier is not None
            if not (history.entries or has_figures or wanted or tasks or add_class or gate.limits):
                raise _nothing_to_do(folder, answers)
            team = [history.checker(name) for name in names]
            opened.issue(more=more or 0, next_looks=next_looks or 0, checkers=team or [None])
            opened.renew_sheets(must=bool(wanted))
            standing = opened.draw(folder_page)
            added = standing.history.issued[len(history.issued) :]
            fresh = set(added)
            to_do = [seat for seat in standing.history.open_seats if not wanted or seat in fresh]
            for name, path in task_files.items():
                who = name and history.checker(name)
                _write_tasks(path, opened, [seat for seat in to_do if seat.checker == who])
    if wanted:
        note(" ".join(_what_was_added(added, wanted, folder)))
    show_standing(standing, as_json=as_json)
    verdicts = list(gate.verdicts(standing))
    show(Paragraph(sentence, bold=True, aside=True) for _, sentence in verdicts)
    if not all(passes for passes, _ in verdicts):
        raise Exit(1)


def _copies(paths: Sequence[Path], names: Sequence[str], folder: AuditFolder) -> dict[Path, str]:
    """Who filled in each. A file that was handed in before stays its checker's."""
    from demur._core.files import checksum
    from demur.workspace.intake import checker_of, sheet_files

    if names and paths:
        if len(names) != len(set(paths)):
            raise InputError(f"Give one --checker for each copy of a sheet, in order: {listed(map(str, paths))}.")
        return dict(zip(dict.fromkeys(paths), names, strict=True))
    earlier = {(sheet.name, sheet.checksum): sheet.checker for sheet in folder.log.sheets()}
    copies: dict[Path, str] = {}
    for path in (path for path in paths if not any(map(path.samefile, sheet_files(folder.path)))):
        name = earlier.get((path.name, checksum(path))) or checker_of(path)
        if name is None or any(name.casefold() == other.casefold() for other in copies.values()):
            raise InputError(f"The name of {path} does not tell whose answers it has. Add --checker for each copy.")
        copies[path] = name
    return copies


def _settlement(text: str, folder: AuditFolder) -> tuple[int, str | None]:
    """A position, and its label or None."""
    vocabulary = folder.audit.vocabulary
    files = folder.audit.source.file_rows
    found = re.fullmatch(r"(?:(.+?):)?\s*([0-9]{1,18})\s*=(.*)", text)
    file = (found[1] if found else None) or (next(iter(files)) if len(files) == 1 else "")
    if found is None or not 1 <= int(found[2]) <= files.get(file, 0):
        form = "ROW=LABEL, with a row" if len(files) == 1 else "FILE:ROW=LABEL, with a file and a row"
        raise InputError(f"--settle takes {form} as rows.csv has it, not {text!r}.")
    (label,), (is_unknown,) = vocabulary.match([found[3]])
    if is_unknown:
        raise InputError(vocabulary.refusal(f"The label for row {found[2]}", found[3]))
    start = sum(files[name] for name in list(files)[: list(files).index(file)])
    return start + int(found[2]) - 1, label


def _what_was_added(seats: Sequence[Seat], wanted: int, folder: Path) -> Iterator[str]:
    from demur.workspace.intake import sheet_names

    for checker in dict.fromkeys(seat.checker for seat in seats):
        sheet, workbook = sheet_names(checker)
        looks = [seat.look for seat in seats if seat.checker == checker]
        again = f", {sum(map(bool, looks)):,} of them for a second look" if any(looks) else ""
        yield f"Added {len(looks):,} rows to {folder / sheet} and {workbook}{again}."
    if len(seats) < wanted:
        yield "No others are left to check."


def _task_files(path: Path, names: Sequence[str], folder: Path, answers: Sequence[Path]) -> dict[str | None, Path]:
    """For each checker."""
    from demur.cli.outputs import check_output
    from demur.workspace.label_studio import holds_only_tasks, interface_path
    from demur.workspace.state import SUMMARY

    if path.suffix.lower() != ".json":
        raise InputError(f"--tasks takes a name that ends in .json, not {path}.")
    files: dict[str | None, Path] = {name: path.with_stem(f"{path.stem}-{name}") for name in names} or {None: path}
    for file in files.values():
        for output in (file, interface_path(file)):
            check_output(output, [*answers, folder / SUMMARY], option="--tasks")
        if file.exists() and not holds_only_tasks(file):
            raise InputError(f"{file} is not a file of demur's tasks, and may hold answers. Choose another name.")
    return files


def _write_tasks(path: Path, folder: AuditFolder, seats: Sequence[Seat]) -> None:
    from demur.workspace.label_studio import Tasks, interface_path

    if not seats:
        note(f"No row is open, so {path} was not written. Add --next N.")
        return
    warn(Tasks(folder.form).write(path, seats))
    note(
        f"Wrote {len(seats):,} tasks to {path}. Import them into a Label Studio project with {interface_path(path)} "
        f"as its labelling interface. Then export it, and run: demur verify {folder.path} --answers EXPORT"
    )


def _nothing_to_do(folder: Path, answers: Sequence[Path]) -> InputError:
    from demur.workspace.state import ANSWER, CHECK, WORKBOOK

    if answers:
        return InputError(f"{answers[0]} has no answers yet. Give some, and hand it in again.")
    if not (folder / CHECK).is_file():
        return InputError(f"{folder} has no answers, and no {CHECK}. Put it back, or have it written anew with --more.")
    return InputError(
        f"{folder / CHECK} has no answers. Fill in its {ANSWER} column from the top, and save it there as {CHECK} or "
        f"{WORKBOOK}."
    )
