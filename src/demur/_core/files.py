"""Files and folders of parts that appear whole or not at all, and what tells whether one has changed."""

import errno
import hashlib
import os
import re
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from types import FrameType

from demur._core.errors import InputError

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)  # a write fails with these, and names no file
_KILLED = 128  # a shell adds the signal's number to this for the exit status


@contextmanager
def staged(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty folder to write files in. They then move into `folder`, made if need be: all of them, or none."""
    folder = Path(folder)
    made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    stage = folder / f".demur-{uuid.uuid4().hex}"
    with _unwinding_on_sigterm(), _naming_when_full(folder):
        try:
            try:
                # Not tempfile.mkdtemp: on Windows, files made in its folder stay private after they have moved.
                folder.mkdir(parents=True, exist_ok=True)
                stage.mkdir()
            except OSError as error:
                raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another folder.") from error
            yield stage
            _move_in(sorted(stage.iterdir()), folder)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
            for path in made:
                if os.path.isdir(path) and not any(path.iterdir()):  # noqa: PTH112 (false, not an error, on a bad name)
                    path.rmdir()


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path with the same file name, which replaces `path` if the block ends well."""
    path = Path(os.path.realpath(path))
    _check_target(path)
    with staged(path.parent) as stage, _naming_when_full(path):
        yield stage / path.name


@contextmanager
def _naming_when_full(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and error.filename is None:
            error.filename = str(path)
        raise


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """SIGTERM ends Python without running `finally`. Unless the program handles it, make it an ordinary exit."""

    def leave(number: int, _frame: FrameType | None) -> None:
        raise SystemExit(_KILLED + number)

    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _check_target(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device, so no file can take its place. Choose another name.")


def _move_in(files: list[Path], folder: Path) -> None:
    for file in files:
        _check_target(folder / file.name)
        if file.is_file():
            with file.open("r+b") as written:
                os.fsync(written.fileno())
        if (folder / file.name).exists():
            shutil.copymode(folder / file.name, file)
    with ExitStack() as undo:
        for file in files:
            target = folder / file.name
            try:
                old = _second_name(target, file.parent) if target.exists() and file != files[-1] else None
                file.replace(target)
            except OSError as error:
                raise InputError(
                    f"Cannot replace {target}: {error.strerror}. Close it if another program has it open."
                ) from error
            undo.callback(partial(old.replace, target) if old else target.unlink)
        undo.pop_all()


def _second_name(path: Path, stage: Path) -> Path:
    """Keeps the file, so that it can be put back if a later one cannot be replaced."""
    spare = stage / uuid.uuid4().hex
    try:
        os.link(path, spare)
    except OSError:  # not every file system has hard links
        shutil.copy2(path, spare)
    return spare


_PART_OR_HIDDEN = re.compile(r"demur-\d+\.(parquet|npz)|\..*")


def part_name(number: int, suffix: str) -> str:
    return f"demur-{number:06}.{suffix}"


def check_replaceable(target: Path, data: Path) -> None:
    """Refuse to replace a folder that holds anything but parts written by demur, or that overlaps the input."""
    if target.resolve().is_relative_to(data.resolve()) or data.resolve().is_relative_to(target.resolve()):
        raise InputError(f"{target} would lie in the input, {data}, or the input in it. Choose another folder (--out).")
    if target.is_symlink() or (target.exists() and not _holds_only_parts(target)):
        raise InputError(
            f"{target} holds something that demur did not write. Move it, or choose another folder (--out)."
        )


@contextmanager
def replacing(folder: Path) -> Iterator[tuple[Path, Path]]:
    """Two empty folders, to write files and subfolders in. All of those then move into `folder`, or none."""
    with staged(folder) as spare:
        new = spare.resolve() / "new"
        old = spare.resolve() / "old"
        new.mkdir()
        old.mkdir()
        with ExitStack() as undo:
            with staged(folder) as stage:
                yield stage, new
                for name in [path.name for path in new.iterdir()]:
                    _move(folder / name, old / name, undo)
                    _move(new / name, folder / name, undo)
            undo.pop_all()
        new.rmdir()
        shutil.rmtree(old)


def _holds_only_parts(folder: Path) -> bool:
    return folder.is_dir() and all(_PART_OR_HIDDEN.fullmatch(path.name) and path.is_file() for path in folder.iterdir())


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    if source.exists():
        source.rename(target)
        undo.callback(target.rename, source)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
