"""`demur review`."""

import shlex
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur._core.printout import Command, Paragraph
from demur.cli.console import log, progress, show


def review(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that `demur audit` wrote.")],
    *,
    budget: Annotated[
        int | None, Option("--budget", metavar="N", min=1, help="The rows that you plan to check in all. Not a limit.")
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
    from demur.review_page.server import listen, serve

    def announce(address: str) -> None:
        show([Paragraph("Check rows at this address:"), Command(address), Paragraph("Press Ctrl-C to finish.")])
        if not no_browser:  # a browser that runs in the terminal would not return
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    def say_stopping() -> None:
        show([Paragraph("The page is closed, and every answer is saved.", aside=True)])

    next_command = f"demur apply {shlex.quote(str(folder))} --out FILE"
    with listen(port) as listener:
        with progress():
            from demur.jobs.folder_review import FolderReview
            from demur.review_page.server import closing_words

            desk = FolderReview.open(folder, budget=budget)
        serve(desk, listener, next_command=next_command, on_start=announce, on_stop=say_stopping)
    with progress():
        log.info("Writing the results")
        desk.refit()
        desk.write_results()
    show(closing_words(desk.progress(), folder=folder, next_command=next_command))
