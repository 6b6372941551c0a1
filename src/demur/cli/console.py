"""What every command prints, and how it ends. Results go to standard output, all else to standard error.

Everything passes through `plain`, so that nothing in a user's file is taken for markup or for a terminal's escapes.
"""

import json
import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec

import typer
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from demur._core.errors import DemurWarning, InputError, Notice, listed

if TYPE_CHECKING:
    import pandas as pd

    from demur._core.cells.parsing import Reading

Arguments = ParamSpec("Arguments")
log = logging.getLogger("demur")

# Control characters, lone surrogates from a file's name, and the marks that reorder a line.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_KINDS = {"number": "numbers", "category": "categories", "date": "dates", "text": "text", "empty": "empty"}
_WIDTH = 100


def plain(text: object) -> str:
    r"""Text with its control characters spelled out.

    >>> print(plain("a\x1b[2J\n"))
    a\x1b[2J\n
    """
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(text: str = "", *, style: str = "") -> None:
    """One paragraph of the result."""
    _paragraph(Text(plain(text), style), stderr=False)


def tell(text: str) -> None:
    """One paragraph beside the result."""
    _paragraph(Text(plain(text)), stderr=True)


def show_command(command: str, *, stderr: bool = False) -> None:
    """A command to copy, so on one line."""
    _console(stderr=stderr).print(Text(f"  {plain(command)}", "bold"), soft_wrap=True)


def show_notices(notices: Iterable[Notice]) -> None:
    for notice in dict.fromkeys(notices):
        _paragraph(Text.assemble((f"Warning ({plain(notice.code)}): ", "yellow"), plain(notice.message)), stderr=True)


def show_table(frame: "pd.DataFrame") -> None:
    """A frame of ready-made text, with its index as the first column."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column(Text(plain(frame.index.name or "")), max_width=40, overflow="fold")
    for name in frame.columns:
        table.add_column(Text(plain(name)), justify="right", overflow="fold")
    console = _console(stderr=False)
    if not console.is_terminal:
        console.width = 1_000
    rows = [list(map(plain, row)) for row in frame.itertuples(name=None)]
    narrow = sum(2 + max(map(len, column)) for column in zip(*rows, strict=True)) > console.width + 2
    for name, *cells in rows:  # in a narrow terminal, an interval goes below its value
        table.add_row(Text(name), *(Text(cell.replace(" (", "\n(") if narrow else cell) for cell in cells))
    console.print(table)


def show_readings(readings: Mapping[str, "Reading"]) -> None:
    """How each of these columns was read, a line for each kind."""
    for kind, words in _KINDS.items():
        if names := [name for name, reading in readings.items() if reading.kind == kind]:
            tell(f"Read as {words}: {listed(names, 30)}")


def show_json(result: Mapping[str, Any]) -> None:
    """The result as strict JSON. It must hold plain Python values, with None for a figure that is missing."""
    sys.stdout.write(json.dumps(result, indent=2, allow_nan=False) + "\n")


@contextmanager
def progress() -> Iterator[None]:
    """Show the INFO records of `log`: on a terminal as one live line, elsewhere as a line each."""
    console = _console(stderr=True)
    columns = SpinnerColumn("line"), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    live = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = live.add_task("Starting")

    class Steps(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if console.is_interactive:
                live.update(task, description=plain(record.getMessage()))
            else:
                tell(f"{record.getMessage()} ...")

    handler, level = Steps(logging.INFO), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        if console.is_interactive:
            live.start()
        yield
    finally:
        if console.is_interactive:
            live.stop()
        log.removeHandler(handler)
        log.setLevel(level)


def guarded(command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """The command, ending in one message if it fails. It prints its result's warnings itself, with `show_notices`."""

    @wraps(command)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DemurWarning)
                command(*args, **kwargs)
        except InputError as error:
            _fail(str(error), 2)
        except BrokenPipeError:  # the reader has left, as `head` does; Typer ends quietly
            raise
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            _fail(f"{where}{error.strerror or error}. Check the path, its permissions and the free space.", 2)
        except MemoryError:
            _fail("There is not enough memory. Use a sample of the rows, or fewer columns.", 2)
        except KeyboardInterrupt:
            _fail("Interrupted. No file was left half written.", 130)

    return run


def _fail(message: str, status: int) -> NoReturn:
    _paragraph(Text.assemble(("Error: ", "bold red"), plain(message)), stderr=True)
    raise typer.Exit(status)


def _console(*, stderr: bool) -> Console:
    return Console(file=sys.stderr if stderr else sys.stdout, markup=False, emoji=False, highlight=False)


def _paragraph(text: Text, *, stderr: bool) -> None:
    """Wrapped for a person, and on one line for a pipe."""
    console = _console(stderr=stderr)
    console.print(text, width=min(console.width, _WIDTH), soft_wrap=not console.is_terminal)
