"""What every command prints, and how it ends. Results go to standard output, all else to standard error.

Everything passes through `plain`, so that nothing in a user's file is taken for markup or for a terminal's escapes.
"""

import json
import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import NoReturn, ParamSpec

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from demur._core.errors import DemurWarning, InputError, Notice
from demur._core.printout import Command, Json, Paragraph, Piece, TextTable
from demur._core.text import shortened
from demur.cli.progress_display import ProgressDisplay

Arguments = ParamSpec("Arguments")
log = logging.getLogger("demur")

# Control characters, lone surrogates from a file's name, and the marks that reorder a line.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_BAD_INPUT = 2  # the exit status, as for a wrong option
_INTERRUPTED = 130  # as a shell reports Ctrl-C
_WIDTH = 100
_WIDTH_OF_A_PIPE = 1_000  # so that no row of a table is wrapped
_WIDEST_NAME = 40
_LONGEST_NAME = 200  # characters of a row's name, which is folded over several lines
_GAP = 2  # between the columns of a table


def plain(text: object) -> str:
    r"""Text with its control characters spelled out.

    >>> print(plain("a\x1b[2J\n"))
    a\x1b[2J\n
    """
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def show(pieces: Iterable[Piece]) -> None:
    for piece in pieces:
        match piece:
            case Paragraph():
                _paragraph(Text(plain(piece.text), "bold" if piece.bold else ""), stderr=piece.aside)
            case Command():
                _console(stderr=piece.aside).print(Text(f"  {plain(piece.text)}", "bold"), soft_wrap=True)
            case TextTable():
                _table(piece)
            case Json():
                sys.stdout.write(json.dumps(piece.content, indent=2, allow_nan=False) + "\n")
            case Notice():
                warning = Text.assemble((f"Warning ({plain(piece.code)}): ", "yellow"), plain(piece.message))
                _paragraph(warning, stderr=True)


class Listener:
    """Shows at once what a job says along the way."""

    def note(self, sentence: str) -> None:
        show([Paragraph(sentence, aside=True)])

    def warn(self, notices: Iterable[Notice]) -> None:
        show(dict.fromkeys(notices))


@contextmanager
def progress() -> Iterator[None]:
    """Show the records of `log`: on a terminal as one live bar, elsewhere as lines."""
    display = ProgressDisplay(_console(stderr=True), plain=plain, tell=Listener().note)
    level = log.level
    log.addHandler(display)
    log.setLevel(logging.DEBUG)
    try:
        display.start()
        yield
    finally:
        display.stop()
        log.removeHandler(display)
        log.setLevel(level)


def guarded(command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """The command, ending in one message if it fails. Its printout has its warnings, so Python's are silenced."""

    @wraps(command)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DemurWarning)
                command(*args, **kwargs)
        except InputError as error:
            fail(str(error))
        except BrokenPipeError:  # the reader has left, as `head` does; Typer ends quietly
            raise
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            fail(f"{where}{error.strerror or error}. Check the path, its permissions and the free space.")
        except MemoryError:
            fail("There is not enough memory. Use a sample of the rows, or fewer columns.")
        except KeyboardInterrupt:
            fail("Interrupted. No file was left half written.", _INTERRUPTED)

    return run


def fail(message: str, status: int = _BAD_INPUT) -> NoReturn:
    _paragraph(Text.assemble(("Error: ", "bold red"), plain(message)), stderr=True)
    raise typer.Exit(status)


def _console(*, stderr: bool) -> Console:
    return Console(file=sys.stderr if stderr else sys.stdout, markup=False, emoji=False, highlight=False)


def _paragraph(text: Text, *, stderr: bool) -> None:
    """Wrapped for a person, and on one line for a pipe."""
    console = _console(stderr=stderr)
    console.print(text, width=min(console.width, _WIDTH), soft_wrap=not console.is_terminal)


def _table(cells: TextTable) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column(Text(plain(cells.header[0])), max_width=_WIDEST_NAME, overflow="fold")
    for name in cells.header[1:]:
        table.add_column(Text(plain(name)), justify="right", overflow="fold")
    console = _console(stderr=False)
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_PIPE
    rows = [list(map(plain, row)) for row in cells.rows]
    width = sum(max(map(len, column)) + _GAP for column in zip(*rows, strict=True)) - _GAP
    for name, *figures in rows:
        if width > console.width:  # an interval then goes below its value
            figures = [figure.replace(" (", "\n(") for figure in figures]
        table.add_row(Text(shortened(name, _LONGEST_NAME)), *map(Text, figures))
    console.print(table)
