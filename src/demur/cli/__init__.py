"""The `demur` command. Its modules import scientific libraries only inside functions, so that `--help` is quick."""

import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from demur import __version__
from demur._core.printout import Paragraph
from demur.cli import (
    apply_command,
    audit_command,
    compare_command,
    demo_command,
    evaluate_command,
    predict_command,
    review_command,
    train_command,
    unmix_command,
    verify_command,
)
from demur.cli.console import guarded, show
from demur.cli.strict_command import StrictCommand

app = typer.Typer(
    name="demur",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        show([Paragraph(f"demur {__version__}")])
        raise typer.Exit


@app.callback()
def _demur(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find out how wrong a table's class labels are, and work with them anyway. Start with `demur demo`."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a label may hold letters that the terminal's encoding lacks
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="demur")


_COMMANDS: list[Callable[..., None]] = [
    demo_command.demo,
    audit_command.audit,
    review_command.review,
    verify_command.verify,
    apply_command.apply,
    evaluate_command.evaluate,
    compare_command.compare,
    train_command.train,
    predict_command.predict,
    unmix_command.unmix,
]
for _command in _COMMANDS:
    app.command(cls=StrictCommand)(guarded(_command))
