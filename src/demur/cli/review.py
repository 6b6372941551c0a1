"""`demur review`."""

import os
import shlex
import threading
import webbrowser
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from demur.cli import options
from demur.cli.console import BLANK, Command, Paragraph, log, progress, show, warn

_OPENER = ".demur.review.html"  # in the audit folder, since a browser in a sandbox cannot read the temporary one


def review(
    folder: options.AuditFolder,
    *,
    budget: Annotated[
        int | None, Option("--budget", metavar="N", min=1, help="The answers that you plan in all. Not a limit.")
    ] = None,
    checker: Annotated[
        str | None,
        Option("--checker", metavar="NAME", help="Who answers, unless a tab says.  [default: your login name]"),
    ] = None,
    guide: Annotated[
        Path | None,
        Option("--guide", metavar="FILE", help="A table of each class and what it means. The folder remembers it."),
    ] = None,
    lead: Annotated[
        bool, Option("--lead", help="Also serve a page that shows everyone's answers, and settles disputed rows.")
    ] = False,
    port: Annotated[
        int | None,
        Option("--port", metavar="N", min=0, max=65_535, help="The port on this machine.  [default: any free one]"),
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's address.")] = False,
) -> None:
    """Check rows one at a time, on a page in your browser.

    demur chooses the rows and learns from your answers. Each answer is saved at once. Ctrl-C ends the review and
    brings the folder's report up to date, and the same command takes it up again. For a second checker, open the
    address in another tab, and give their name there.
    """
    from demur.review_page.desk import Desk, only_page
    from demur.review_page.server import listen, serve
    from demur.workspace.folder import AuditFolder

    def announce(address: str, for_lead: str | None) -> None:
        show([Paragraph("Check rows at this address:"), Command(address)])
        if for_lead:
            show([Paragraph("Settle disputes at this one, which checkers should not see:"), Command(for_lead)])
        show([Paragraph("Press Ctrl-C to finish.")])
        if not no_browser:
            _open_in_browser(for_lead or address, folder / _OPENER)

    def say_stopping() -> None:
        show([Paragraph("The page is closed, and every answer is saved.", aside=True)])

    with listen(port) as listener:
        with progress():
            opened = AuditFolder.open(folder)
        with only_page(opened), ExitStack() as cleanup:
            cleanup.callback((folder / _OPENER).unlink, missing_ok=True)
            with progress():
                desk = Desk(opened, budget, guide)
            warn(opened.notices)
            command = opened.standing().closing_command(shlex.quote(str(folder)))
            serve(
                desk,
                listener,
                checker=checker,
                lead=lead,
                next_command=command,
                on_start=announce,
                on_stop=say_stopping,
            )
    with progress():
        from demur.cli.standing import show_standing
        from demur.report.pages.audit import folder_page

        log.info("Writing the results")
        opened.renew_sheets()
        standing = opened.draw(folder_page)
    show([Paragraph(f"Answers: {desk.progress().answered:,}, of {desk.budget:,} planned.", bold=True), BLANK])
    show_standing(standing)


def _open_in_browser(address: str, opener: Path) -> None:
    """By way of a private file that leads there, since every user of a machine can list a process's arguments."""
    opener.unlink(missing_ok=True)
    with open(opener, "x", encoding="ascii", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(
            f'<!DOCTYPE html><meta http-equiv="refresh" content="0; url={address}"><a href="{address}">Review</a>'
        )
    # A browser that runs in the terminal would not return.
    threading.Thread(target=webbrowser.open, args=[opener.resolve().as_uri()], daemon=True).start()
