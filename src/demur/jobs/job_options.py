"""What every job takes besides its own options."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from demur._core.errors import InputError, Notice


class Listener(Protocol):
    """Hears what a user should know before the long work starts. The steps of the work go to the logger `demur`."""

    def note(self, sentence: str) -> None: ...

    def warn(self, notices: Iterable[Notice]) -> None: ...


class Unheard:
    """The listener of a job that another job runs."""

    def note(self, sentence: str) -> None:
        """Nobody is told."""

    def warn(self, notices: Iterable[Notice]) -> None:
        """The folder's summary has them."""


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read a file, where demur cannot tell. `columns` has names between commas, as a header would."""

    columns: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    @property
    def column_names(self) -> list[str] | None:
        """
        >>> FileOptions(columns='label, "size, in cm"').column_names
        ['label', 'size, in cm']
        """
        if self.columns is None:
            return None
        names = next(csv.reader([" ".join(self.columns.splitlines())], skipinitialspace=True))
        return [name.strip() for name in names]

    def check_unused_for(self, folder: Path) -> None:
        """A folder of Parquet files names its own columns."""
        if self.columns is not None:
            raise InputError(f"The Parquet files in {folder} name their own columns. Leave out --columns.")


@dataclass(frozen=True, kw_only=True)
class Workers:
    """Who does the work: so many threads or processes on this machine, or the Dask cluster at `scheduler`."""

    jobs: int | None = None
    scheduler: str | None = None

    @contextmanager
    def on_dask(self) -> Iterator[None]:
        from demur.distributed.cluster import cluster  # Dask is optional

        with cluster(self.scheduler, self.jobs):
            yield
