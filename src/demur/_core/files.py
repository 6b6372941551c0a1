"""Files and folders that appear whole or not at all, and that are no more readable than what they were made from."""

import errno
import hashlib
import itertools
import os
import re
import shutil
import signal
import stat
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from types import FrameType, MappingProxyType

from demur._core.errors import InputError

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_PART = re.compile(r"demur-\d+\.(parquet|npz)")
_KILLED = 128  # a shell adds the signal's number to this for the exit status
_SIGNATURES = 100_000  # microseconds, so a signed time is within a tenth of a second of the true one

# The inputs, and the folders above them, that not everyone can read: each with the group that can, if any.
_barriers: ContextVar[Mapping[Path, int | None]] = ContextVar("barriers", default=MappingProxyType({}))


@contextmanager
def made_from(inputs: Iterable[Path]) -> Iterator[None]:
    """What this module writes within the block is closed to whoever cannot read all of these files."""
    barriers = dict(_barriers.get())
    files = [Path(os.path.realpath(path)) for path in inputs if os.path.isfile(path)]  # noqa: PTH113 (any name goes)
    folders = {above for folder in {file.parent for file in files} for above in (folder, *folder.parents)}
    for path in (*files, *folders):
        status = path.stat()
        group, others = (stat.S_IXGRP, stat.S_IXOTH) if stat.S_ISDIR(status.st_mode) else (stat.S_IRGRP, stat.S_IROTH)
        if not (status.st_mode & group and status.st_mode & others):
            barriers[path] = status.st_gid if status.st_mode & group else None
    token = _barriers.set(barriers)
    try:
        yield
    finally:
        _barriers.reset(token)


def restrict(path: Path) -> None:
    """Take away what `made_from` forbids. If one group can read the inputs, the path becomes that group's."""
    above = set(path.resolve().parents)
    groups = {group for barrier, group in _barriers.get().items() if barrier not in above}
    if not groups or os.name != "posix":
        return
    mode = stat.S_IMODE(path.stat().st_mode) & ~stat.S_IRWXO
    new_mode = mode & ~stat.S_IRWXG
    if len(groups) == 1 and (group := groups.pop()) is not None:
        with suppress(OSError):  # the user is no member of it
            os.chown(path, -1, group)
            new_mode = mode | stat.S_ISGID if path.is_dir() else mode  # so is all that anyone then saves in it
    with suppress(PermissionError):  # a drive without modes, such as a memory stick
        path.chmod(new_mode)


def make_folder(folder: Path) -> None:
    """A new folder, with those above it if need be."""
    # Not tempfile.mkdtemp: on Windows, files made in its folder stay private after they have moved.
    folder.mkdir(parents=True)
    restrict(folder)


@contextmanager
def staged(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty folder to write files in. They then move into `folder`, made if need be: all of them, or none."""
    with _scratch(Path(folder)) as stage:
        yield stage
        move_in(sorted(stage.iterdir()), Path(folder))


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path with the same file name, which replaces `path` if the block ends well."""
    target = Path(os.path.realpath(path))
    _check_target(target)
    with _naming_when_full(target), staged(target.parent) as stage:
        temporary = stage / Path(path).name  # which tells the format, even if it is a link to a file with another
        yield temporary
        temporary.rename(stage / target.name)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """The same for a folder, which the block makes."""
    with _naming_when_full(path), _scratch(path.parent) as stage, ExitStack() as undo:
        new = stage.resolve() / "new"
        yield new
        _move(path, stage / "old", undo)
        _move(new, path, undo)
        undo.pop_all()


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """A hidden folder in this one, for the time of the block. Its lock tells it from one that a killed run left."""
    from filelock import FileLock  # not at the top, which would slow down loading a model

    made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    stage = folder / f".demur-{uuid.uuid4().hex}"
    with unwinding(folder), ExitStack() as cleanup:
        cleanup.callback(_remove_empty, made)
        cleanup.callback(_remove_scratch, stage)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for left in (lock.with_suffix("") for lock in folder.glob(".demur-*.lock")):
                with suppress(OSError):  # Timeout is one, and means that the run is still at work
                    if left.is_dir():
                        FileLock(left.with_suffix(".lock"), timeout=0).acquire().lock.release()
                        _remove_scratch(left)
            with suppress(OSError, NotImplementedError):  # not every file system has locks
                cleanup.enter_context(FileLock(stage.with_suffix(".lock")))
            make_folder(stage)
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise
            raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another folder.") from error
        yield stage


def _remove_scratch(stage: Path) -> None:
    shutil.rmtree(stage, ignore_errors=True)
    with suppress(OSError):
        stage.with_suffix(".lock").unlink()


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def unwinding(folder: Path) -> Iterator[None]:
    """For writing in a folder: SIGTERM lets the block clean up, and the error of a full disk names the folder."""
    with _unwinding_on_sigterm(), _naming_when_full(folder):
        yield


@contextmanager
def _naming_when_full(path: Path) -> Iterator[None]:
    """A full disk becomes the same error for every library, though some raise one of their own because of it."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, OSError) and cause.errno in _NO_ROOM:
                raise OSError(cause.errno, os.strerror(cause.errno), str(path)) from error
            cause = cause.__context__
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
    """Get the file onto the disk, with at most the permissions of any that it is going to replace."""
    _check_target(target)
    if file.is_file():
        with file.open("r+b") as written:
            os.fsync(written.fileno())
    if target.exists():
        shutil.copymode(target, file)
    restrict(file)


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
    suffix = "".join(path.suffixes[-2:]) if path.suffix == ".gz" else path.suffix
    names = (path.with_name(f"{path.name.removesuffix(suffix)}-kept-{number}{suffix}") for number in itertools.count(1))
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


def _holds_only_parts(folder: Path) -> bool:
    return folder.is_dir() and all(
        (_PART.fullmatch(path.name) or path.name.startswith(".")) and path.is_file() for path in folder.iterdir()
    )


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    if source.exists():
        source.rename(target)
        undo.callback(target.rename, source)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sign(path: Path, kind: str) -> None:
    """Put a digest of a file, or of each part in a folder, into the last digits of the time when it was written.

    Saving the file again undoes that. So a later run knows demur's untouched output, with no record beside it.
    """
    for file in _parts(path):
        microseconds = file.stat().st_mtime_ns // 1000
        signed = 1000 * (microseconds - microseconds % _SIGNATURES + _signature(file, kind))
        with suppress(PermissionError):  # a worker that is another user wrote it
            os.utime(file, ns=(signed, signed))


def is_signed(path: Path, kind: str) -> bool:
    return all(file.stat().st_mtime_ns // 1000 % _SIGNATURES == _signature(file, kind) for file in _parts(path))


def _parts(path: Path) -> list[Path]:
    return sorted(path.glob("demur-*")) if path.is_dir() else [path]


def _signature(file: Path, kind: str) -> int:
    """Only the workers can afford to read all the parts of a folder, so a part's size stands for its content."""
    content = file.stat().st_size if _PART.fullmatch(file.name) else checksum(file)
    return int.from_bytes(hashlib.sha256(f"{kind} {content}".encode()).digest()) % _SIGNATURES
