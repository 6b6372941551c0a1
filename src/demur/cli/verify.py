"""`demur verify`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from demur._core.errors import InputError
from demur._core.text import percent
from demur.cli import options
from demur.cli.console import Paragraph, log, note, progress, show

if TYPE_CHECKING:
    from demur.workspace.folder import AuditFolder
    from demur.workspace.views import Standing


def verify(
    folder: options.AuditFolder,
    *,
    more: Annotated[
        int | None, Option("--more", metavar="N", min=1, help="Also draw N more rows, and add them to check.csv.")
    ] = None,
    next_rows: Annotated[
        int | None, Option("--next", metavar="N", min=1, help="Also add the review's next N rows to check.csv.")
    ] = None,
    tasks: Annotated[
        Path | None,
        Option("--tasks", metavar="FILE", help="Write the added rows, or else all open ones, as Label Studio tasks."),
    ] = None,
    answers: Annotated[
        list[Path] | None, Option("--answers", metavar="FILE", help="Label Studio's export of such tasks. Repeatable.")
    ] = None,
    fail_above: Annotated[
        float | None,
        Option("--fail-above", metavar="SHARE", min=0, max=1, help="Exit 1 if more than this share may be wrong."),
    ] = None,
    scheduler: options.Scheduler = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    as_json: options.Json = False,
) -> None:
    """Update an audit from the answers in its check.csv.

    The result then assumes nothing about how mistakes arise. A partly filled file will do. The audited table is not
    needed.
    """
    exports = answers or []
    wanted = max(more or 0, next_rows or 0)
    with progress():
        from demur.cli.standing import show_standing
        from demur.report.pages.audit import folder_page
        from demur.workspace.folder import AuditFolder
        from demur.workspace.label_studio import Tasks
        from demur.workspace.state import CHECK, WORKBOOK

        if tasks is not None:
            _check_tasks(tasks, folder, exports)
        log.info("Reading %s", folder)
        opened = AuditFolder.load(folder)
        with opened.lock.held(), opened.workers(scheduler):
            opened.take_in(encoding=encoding, sheet=sheet)
            for path in exports:
                history = opened.history
                entries, notices = Tasks(opened.form, opened.authority).new_entries(path, history, encoding=encoding)
                opened.add_entries(entries, history)
                opened.notices += notices
            if not (opened.history.entries or wanted or tasks or fail_above is not None):
                raise _nothing_to_do(folder, exports)
            before = len(opened.history.issued)
            opened.issue(more=more or 0, next_rows=next_rows or 0)
            opened.renew_sheets(must=bool(wanted))
            standing = opened.draw(folder_page)
            added = standing.history.issued[before:]
            if tasks is not None:
                rows = [row for row in standing.open_rows if not wanted or row in added]
                _write_tasks(tasks, opened, rows)
    if wanted:
        ending = " No others are left to check." if len(added) < wanted else ""
        note(f"Added {len(added):,} rows to {folder / CHECK} and {WORKBOOK}.{ending}")
    show_standing(standing, as_json=as_json)
    if fail_above is not None:
        passes, reason = _gate(standing, fail_above)
        show([Paragraph(f"{'Passed' if passes else 'Failed'} --fail-above: {reason}", bold=True, aside=True)])
        if not passes:
            raise Exit(1)


def _check_tasks(path: Path, folder: Path, exports: Sequence[Path]) -> None:
    from demur.cli.outputs import check_output
    from demur.workspace.label_studio import holds_only_tasks, interface_path
    from demur.workspace.state import SUMMARY

    if path.suffix.lower() != ".json":
        raise InputError(f"--tasks takes a name that ends in .json, not {path}.")
    for output in (path, interface_path(path)):
        check_output(output, [*exports, folder / SUMMARY], option="--tasks")
    if path.exists() and not holds_only_tasks(path):
        raise InputError(f"{path} is not a file of demur's tasks, and may hold answers. Choose another name.")


def _write_tasks(path: Path, folder: AuditFolder, rows: Sequence[int]) -> None:
    from demur.workspace.label_studio import Tasks, interface_path

    if not rows:
        note("No row is open, so no tasks were written. Add --next N for more.")
        return
    Tasks(folder.form).write(path, rows)
    note(
        f"Wrote {len(rows):,} tasks to {path}. Import them into a Label Studio project that has {interface_path(path)} "
        f"as its labelling interface. Then export it, and run: demur verify {folder.path} --answers EXPORT"
    )


def _nothing_to_do(folder: Path, exports: Sequence[Path]) -> InputError:
    from demur.workspace.state import ANSWER, CHECK, WORKBOOK

    if exports:
        return InputError(f"No task in {exports[0]} has an answer yet. Label some, and export again.")
    if not (folder / CHECK).is_file():
        return InputError(f"{folder} has no answers, and no {CHECK}. Put it back, or have it written anew with --more.")
    return InputError(
        f"{folder / CHECK} has no answers. Fill in its {ANSWER} column from the top, and save it there as {CHECK} or "
        f"{WORKBOOK}."
    )


def _gate(standing: Standing, limit: float) -> tuple[bool, str]:
    """Whether the table's labels are shown to be wrong in at most this share of rows, and why."""
    from demur.workspace.state import has_checksum

    found = standing.estimate
    if inputs := standing.audit.input_files:
        for path, checksum in zip(map(Path, inputs.paths), inputs.checksums, strict=True):
            if path.exists() and not has_checksum(path, [checksum]):
                return False, f"{path} has changed since the audit. Audit it again, with --answers {standing.folder}."
    if found.check is None:
        return False, "no row that was drawn at random has an answer, and labels alone cannot show that few are wrong."
    low, high = found.wrong_share_interval.tolist()
    figures = f"up to {percent(high)} of the table's labels may be wrong, and the limit is {percent(limit)}."
    if high <= limit:
        return True, figures
    advice = "More answers may narrow the interval." if low <= limit else "Correct the table, and audit it again."
    return False, f"{figures} {advice}"
