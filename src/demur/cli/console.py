"""What every command prints, and how it ends. Results go to standard output, all else to standard error.

Everything passes through `plain`, so that nothing in a user's file is taken for markup or for a terminal's escapes.
"""

import json
import logging
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import KW_ONLY, dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from demur import __version__
from demur._core.errors import DemurWarning, InputError, Notice
from demur._core.progress import SHARE_DONE
from demur._core.text import shortened

if TYPE_CHECKING:
    from demur._core.summary import Summary

Arguments = ParamSpec("Arguments")
log = logging.getLogger("demur")

# Control characters, lone surrogates from a file's name, and the marks that reorder a line.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_JSON_FORMAT = 1  # its keys are promised; later releases may add others
_BAD_INPUT = 2  # the exit status, as for a wrong option
_INTERRUPTED = 130  # as a shell reports Ctrl-C
_WIDTH = 100
_WIDTH_OF_A_PIPE = 1_000  # so that no row of a table is wrapped
_WIDEST_NAME = 40
_LONGEST_NAME = 200  # characters of a row's name, which is folded over several lines
_GAP = 2  # between the columns of a table
_SECONDS_BETWEEN_LINES = 10
_SECONDS_BEFORE_A_FORECAST = 1
_SECONDS_IN_A_MINUTE = 60
_LONGEST_IN_SECONDS = 100

_warned: list[Notice] = []  # what the running command has shown so far


@dataclass(frozen=True)
class Paragraph:
    """An `aside` is no part of the result, so it goes to standard error."""

    text: str
    _: KW_ONLY
    bold: bool = False
    aside: bool = False


@dataclass(frozen=True)
class Command:
    """A command to copy, so it stays on one line."""

    text: str
    _: KW_ONLY
    aside: bool = False


@dataclass(frozen=True)
class TextTable:
    """Ready-made text. The first cell of a row names it."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, frame: Any) -> "TextTable":
        """From a data frame, with its index as the first column."""
        rows = [list(map(str, row)) for row in frame.itertuples(name=None)]
        return cls([str(frame.index.name or ""), *map(str, frame.columns)], rows)


Piece = Paragraph | Command | TextTable
BLANK = Paragraph("")


def show_result(summaries: Sequence["Summary"], content: Mapping[str, Any], *, as_json: bool) -> None:
    """A command's result, in words or else as JSON with this content, and then its warnings."""
    pieces: list[Piece] = []
    for summary in summaries:
        pieces += [BLANK, Paragraph(summary.headline, bold=True)]
        for table in summary.tables:
            pieces += [BLANK, TextTable.of(table)]
        for paragraph in summary.notes:
            pieces += [BLANK, Paragraph(paragraph)]
    notices = [notice for summary in summaries for notice in summary.warnings]
    if as_json:
        _json(content, [*_warned, *notices])
    else:
        show(pieces[1:])
    warn(notices)


def note(sentence: str) -> None:
    """Say at once what a user should know before the long work starts."""
    show([Paragraph(sentence, aside=True)])


def warn(notices: Iterable[Notice]) -> None:
    """Show each at once, unless the command has shown it already. Its JSON will have them all."""
    for notice in notices:
        if notice not in _warned:
            _warned.append(notice)
            _paragraph(Text.assemble((f"Warning ({plain(notice.code)}): ", "yellow"), plain(notice)), stderr=True)


def show(pieces: Iterable[Piece]) -> None:
    for piece in pieces:
        match piece:
            case Paragraph():
                _paragraph(Text(plain(piece.text), "bold" if piece.bold else ""), stderr=piece.aside)
            case Command():
                _console(stderr=piece.aside).print(Text(f"  {plain(piece.text)}", "bold"), soft_wrap=True)
            case TextTable():
                _table(piece)


def guarded(command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """The command, ending in one message if it fails. Its printout has its warnings, so Python's are silenced."""

    @wraps(command)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        _warned.clear()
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


def plain(text: object) -> str:
    r"""Text with its control characters spelled out.

    >>> print(plain("a\x1b[2J\n"))
    a\x1b[2J\n
    """
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


@contextmanager
def progress() -> Iterator[None]:
    """Show the records of `log`: on a terminal as one live bar, elsewhere as lines."""
    console = _console(stderr=True)
    display = ProgressDisplay(console)
    level = log.level
    log.addHandler(display)
    log.setLevel(logging.DEBUG)
    try:
        with display.bar if console.is_interactive else nullcontext():
            yield
    finally:
        log.removeHandler(display)
        log.setLevel(level)


class ProgressDisplay(logging.Handler):
    """A live bar with the time left, or away from a terminal a line now and then.

    An INFO record names a step. A DEBUG record says how much of some work is done.
    """

    def __init__(self, console: Console) -> None:
        super().__init__(logging.DEBUG)
        self._is_live = console.is_interactive
        self._work_started = self._last_line = time.monotonic()
        self.bar = Progress(
            SpinnerColumn("line"),
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[left]}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
        )
        self._task = self.bar.add_task("Starting", total=None, left="")

    def emit(self, record: logging.LogRecord) -> None:
        share = getattr(record, SHARE_DONE, None)
        if share is not None:
            self._show_share(record.getMessage(), share)
        elif record.levelno >= logging.INFO:
            self._show_step(record.getMessage())

    def _show_step(self, step: str) -> None:
        if self._is_live:
            self._restart(step, total=None)
        else:
            self._line(f"{step} ...")

    def _show_share(self, work: str, share: float) -> None:
        now = time.monotonic()
        if share == 0:
            self._work_started = now
        left = time_left(now - self._work_started, share)
        if self._is_live and share in (0, 1):  # between two pieces of work, the bar pulses
            self._restart(work, total=1 if share == 0 else None)
        elif self._is_live:
            self.bar.update(self._task, description=plain(work), total=1, completed=share, left=left)
        elif left and now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._line(f"{work}: {share:.0%} done, {left} ...")

    def _restart(self, description: str, *, total: float | None) -> None:
        self.bar.remove_task(self._task)
        self._task = self.bar.add_task(plain(description), total=total, left="")

    def _line(self, text: str) -> None:
        self._last_line = time.monotonic()
        note(text)


def time_left(seconds_spent: float, share_done: float) -> str:
    """If the rest goes at the same pace. It is empty where that says nothing yet.

    >>> time_left(30, 0.6), time_left(120, 0.25), time_left(30, 0)
    ('about 20 s left', 'about 6 min left', '')
    """
    if not 0 < share_done < 1 or seconds_spent < _SECONDS_BEFORE_A_FORECAST:
        return ""
    seconds = seconds_spent * (1 - share_done) / share_done
    if seconds < _LONGEST_IN_SECONDS:
        return f"about {max(seconds, 1):.0f} s left"
    return f"about {seconds / _SECONDS_IN_A_MINUTE:.0f} min left"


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


def _json(content: Mapping[str, Any], notices: Iterable[Notice]) -> None:
    """With the versions and with every warning, after any that the content has itself."""
    own = [Notice(**one) for one in content.get("warnings", ())]
    every = [{"code": notice.code, "message": notice.message} for notice in dict.fromkeys([*own, *notices])]
    whole = {"format_version": _JSON_FORMAT, "demur_version": __version__, **content, "warnings": every}
    sys.stdout.write(json.dumps(whole, indent=2, allow_nan=False) + "\n")
