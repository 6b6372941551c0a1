"""Folders of parts that the workers write."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from demur._core.errors import InputError
from demur._core.files import part_name
from demur.distributed.partitions import Parts, each, gathered


def write_parts(folder: Path, parts: Parts, suffix: str, write: Callable[[Any, Path], Any]) -> list[Any]:
    """Have the workers write a file for each part. One that is written again after a failure starts afresh."""

    def write_one(part: object, path: str) -> Any:
        if not Path(path).parent.is_dir():
            raise InputError("A worker cannot see the output folder. Put it on a file system that all of them share.")
        return write(part, Path(path))

    folder.mkdir()
    paths = [str(folder / part_name(number, suffix)) for number in range(len(parts))]
    return gathered(each("write", write_one, parts, paths))
