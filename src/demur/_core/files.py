"""Files and folders of parts that appear whole or not at all, and what tells whether one has changed."""

import errno
import hashlib
import itertools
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
_PART_OR_HIDDEN = re.compile(r"demur-\d+\.(parquet|npz)|\..*")
_KILLED = 128  # a shell adds the signal's number to this for the exit status


@contextmanager
def staged(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty folder to write files in. They then move into `folder`, made if need be: all of them, or none."""
    folder = Path(folder)
    made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    stage = folder / f".demur-{uuid.uuid4().hex}"
    with unwinding(folder):
        try:
            try:
                # Not tempfile.mkdtemp: on Windows, files made in its folder stay private after they have moved.
                folder.mkdir(parents=True, exist_ok=True)
                stage.mkdir()
            except OSError as error:
                raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another folder.") from error
            yield stage
            move_in(sorted(stage.iterdir()), folder)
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
def unwinding(folder: Path) -> Iterator[None]:
    """For writing in a folder: SIGTERM lets the block clean up, and the error of a full disk names the folder."""
    with _unwinding_on_sigterm(), _naming_when_full(folder):
        yield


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


@contextmanager
def _naming_when_open(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot replace {path}: {error.strerror}. Close it if another program has it open."
        ) from error


def _prepare(file: Path, target: Path) -> None:
    """Get the file onto the disk, with the permissions of any that it is going to replace."""
    _check_target(target)
    if file.is_file():
        with file.open("r+b") as written:
            os.fsync(written.fileno())
    if target.exists():
        shutil.copymode(target, file)


def move_in(files: list[Path], folder: Path) -> None:
    """In this order, and all or none unless the process is killed."""
    for file in files:
        _prepare(file, folder / file.name)
    with ExitStack() as undo:
        for file in files:
            target = folder / file.name
            with _naming_when_open(target):
                old = _second_name(target, file.parent) if target.exists() and file != files[-1] else None
                file.replace(target)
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


def set_aside(path: Path) -> Path:
    """Rename a file to the first free name such as check-kept-1.csv."""
    names = (path.with_stem(f"{path.stem}-kept-{number}") for number in itertools.count(1))
    with _naming_when_open(path):
        return path.replace(next(name for name in names if not os.path.lexists(name)))


def put_in_place(new: Path, target: Path) -> list[Path]:
    """Give `new` the name `target`, which someone may save to at any moment. Returns what was set aside for it."""
    _prepare(new, target)
    kept = []
    try:
        while True:
            if os.path.lexists(target):
                kept.append(set_aside(target))
            try:
                os.link(new, target)  # unlike a renaming, this never replaces a file
            except FileExistsError:
                continue
            except OSError:  # not every file system has hard links
                new.replace(target)
            new.unlink(missing_ok=True)
            return kept
    finally:
        if kept and not os.path.lexists(target):  # it was interrupted in between
            kept[-1].replace(target)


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
