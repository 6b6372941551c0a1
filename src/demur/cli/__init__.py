"""The `demur` command. Its modules import scientific libraries only inside functions, so that `--help` is quick."""

import atexit
import gc
import io
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from demur import __version__
from demur._core.files import made_from
from demur.cli import apply, audit, compare, demo, evaluate, predict, review, train, unmix, verify
from demur.cli.console import Paragraph, fail, guarded, show
from demur.cli.options import with_groups_spread

_COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    audit.audit,
    review.review,
    verify.verify,
    apply.apply,
    evaluate.evaluate,
    compare.compare,
    train.train,
    predict.predict,
    unmix.unmix,
]

# The parameters whose files lend nothing of the data to the outputs. Every other path is an input.
_NOT_INPUTS = ("out", "report", "tasks", "guide", "answers")
_SAVED_AUDIT = "audit.demur"
_GARBAGE_THRESHOLDS = (2_000, 10, 100)  # Python's own, but that old objects are searched a tenth as often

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
    # The libraries' objects last to the end. Searching them for garbage, now and at exit, is a quarter of a short run.
    gc.set_threshold(*_GARBAGE_THRESHOLDS)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a label may hold letters that the terminal's encoding lacks
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="demur")


class _StrictCommand(TyperCommand):
    """Refuses an option that is given twice. Typer would audit only b for `--label a --label b`, without a word."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, parameters = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(parameters).items():
            if count > 1 and isinstance(option, TyperOption) and not option.multiple and not option.is_flag:
                fail(f"{option.opts[0]} is given {count} times, but takes one value. Give it once.")
        return super().parse_args(ctx, args)


def _as_private_as_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """The command, writing nothing that is more readable than what it is given."""

    @wraps(command)
    def run(**values: Any) -> None:
        given = [
            value if isinstance(value, list) else [value] for name, value in values.items() if name not in _NOT_INPUTS
        ]
        with made_from(file for paths in given for path in paths if isinstance(path, Path) for file in _files_of(path)):
            command(**values)

    return run


def _files_of(path: Path) -> Iterator[Path]:
    """One file stands for an audit folder, since a checker's sheet may be private in a folder that a team shares."""
    yield path
    for folder, subfolders, names in os.walk(path):
        if _SAVED_AUDIT in names and folder == str(path):
            yield path / _SAVED_AUDIT
            return
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        yield from (Path(folder, name) for name in names if not name.startswith((".", "_")))


for _command in _COMMANDS:
    app.command(cls=_StrictCommand)(guarded(_as_private_as_inputs(with_groups_spread(_command))))
