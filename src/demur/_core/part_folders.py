"""Subfolders of numbered parts, which appear together with the files beside them or not at all."""

import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from demur._core.atomic import staged
from demur._core.errors import InputError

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
