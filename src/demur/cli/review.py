"""`demur review`."""

import shlex
import threading
import webbrowser
from typing import Annotated

from typer import Option

from demur.cli import options
from demur.cli.console import BLANK, Command, Paragraph, log, progress, show, warn


def review(
    folder: options.AuditFolder,
    *,
    budget: Annotated[
        int | None, Option("--budget", metavar="N", min=1, help="The rows that you plan to check in all. Not a limit.")
    ] = None,
    checker: Annotated[
        str | None, Option("--checker", metavar="NAME", help="Who answers.  [default: your login name]")
    ] = None,
    port: Annotated[
        int | None,
        Option("--port", metavar="N", min=0, max=65_535, help="The port on this machine.  [default: any free one]"),
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's address.")] = False,
) -> None:
    """Check rows one at a time, on a page in your browser.

    demur chooses the rows and learns from your answers. Each answer is saved at once. Ctrl-C ends the review and
    brings the folder's report up to date, and the same command takes it up again.
    """
    from demur.review_page.desk import Desk
    from demur.review_page.server import listen, serve
    from demur.workspace.folder import AuditFolder

    def announce(address: str) -> None:
        show([Paragraph("Check rows at this address:"), Command(address), Paragraph("Press Ctrl-C to finish.")])
        if not no_browser:  # a browser that runs in the terminal would not return
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    def say_stopping() -> None:
        show([Paragraph("The page is closed, and every answer is saved.", aside=True)])

    next_command = f"demur apply {shlex.quote(str(folder))} --out FILE"
    with listen(port) as listener:
        with progress():
            opened = AuditFolder.open(folder)
            desk = Desk(opened, budget)
        warn(opened.notices)
        serve(desk, listener, checker=checker, next_command=next_command, on_start=announce, on_stop=say_stopping)
    with progress():
        from demur.cli.standing import show_standing
        from demur.report.pages.audit import folder_page

        log.info("Writing the results")
        opened.renew_sheets()
        standing = opened.draw(folder_page)
    show([Paragraph(f"Rows checked: {len(standing.history.answers):,}, of {desk.budget:,} planned.", bold=True), BLANK])
    show_standing(standing)
