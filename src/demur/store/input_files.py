"""The files that an audit was made from, so that they can be read again in the same way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from demur.store.checksums import checksum
from demur.tables.table_reader import Request

FileStates = list[tuple[int, int] | None]


@dataclass(frozen=True, kw_only=True)
class InputFiles:
    paths: tuple[str, ...]  # absolute
    checksums: tuple[str, ...]
    request: Request

    @classmethod
    def of(cls, files: Sequence[Path], request: Request, before: FileStates) -> Self | None:
        """None if a file was changed while it was read. `before` has their states from before the reading."""
        checksums = tuple(map(checksum, files))
        if file_states(files) != before:
            return None
        return cls(paths=tuple(str(path.absolute()) for path in files), checksums=checksums, request=request)

    def find(self, folder: Path) -> list[Path | None]:
        """Each file, if it is unchanged. One that has moved is looked for beside the audit folder, and here."""
        found = []
        for path, wanted in zip(self.paths, self.checksums, strict=True):
            alike = (place for place in _places(Path(path), folder) if has_checksum(place, [wanted]))
            found.append(next(alike, None))
        return found


def file_states(files: Sequence[Path]) -> FileStates:
    """What shows that a file has been written to. None for one that the reader is going to refuse."""
    states: FileStates = []
    for path in files:
        try:
            status = path.stat()
            states.append((status.st_size, status.st_mtime_ns))
        except (OSError, ValueError):
            states.append(None)
    return states


def has_checksum(path: Path, checksums: Sequence[str]) -> bool:
    try:
        return path.is_file() and checksum(path) in checksums
    except OSError:
        return False


def _places(path: Path, folder: Path) -> Iterator[Path]:
    yield from dict.fromkeys([path, folder.resolve().parent / path.name, Path.cwd() / path.name])
