"""Folders of parts that the workers write. They appear whole or not at all."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from demur._core.atomic import staged
from demur._core.errors import InputError
from demur.distributed.tasks import Parts, each, gathered

_OURS = re.compile(r"demur-\d+\.(parquet|npz)|\..*")


def part_name(number: int, suffix: str = "parquet") -> str:
    return f"demur-{number:06}.{suffix}"


def check_replaceable(target: Path, data: Path) -> None:
    """Refuse to replace a folder that holds anything but parts written by demur, or that overlaps the input."""
    if target.resolve().is_relative_to(data.resolve()) or data.resolve().is_relative_to(target.resolve()):
        raise InputError(f"{target} would lie in the input, {data}, or the input in it. Choose another folder (--out).")
    if target.is_symlink() or (
        target.exists()
        and not (target.is_dir() and all(_OURS.fullmatch(path.name) and path.is_file() for path in target.iterdir()))
    ):
        raise InputError(
            f"{target} holds something that demur did not write. Move it, or choose another folder (--out)."
        )


@contextmanager
def replacing(folder: Path) -> Iterator[tuple[Path, Path]]:
    """Two empty folders, to write files and subfolders in. All of those then move into `folder`, or none."""
    with staged(folder) as spare:
        new, old = spare.resolve() / "new", spare.resolve() / "old"
        new.mkdir()
        old.mkdir()
        with ExitStack() as undo:
            with staged(folder) as stage:
                yield stage, new
                for name in [path.name for path in new.iterdir()]:
                    for source, target in [(folder / name, old / name), (new / name, folder / name)]:
                        if source.exists():
                            source.rename(target)
                            undo.callback(target.rename, source)
            undo.pop_all()
        new.rmdir()
        shutil.rmtree(old)


def write_parts(name: str, folder: Path, parts: Parts, suffix: str, write: Callable[[Any, Path], Any]) -> list[Any]:
    """Have the workers write a file for each part. One that is written again after a failure starts afresh."""

    def write_one(part: object, path: str) -> Any:
        if not Path(path).parent.is_dir():
            raise InputError("A worker cannot see the output folder. Put it on a file system that all of them share.")
        return write(part, Path(path))

    folder.mkdir()
    return gathered(each(name, write_one, parts, [str(folder / part_name(at, suffix)) for at in range(len(parts))]))
