"""What every job takes besides its own options."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from demur._core.errors import Notice


class Listener(Protocol):
    """Hears what a user should know before the long work starts. The steps of the work go to the logger `demur`."""

    def note(self, sentence: str) -> None: ...

    def warn(self, notices: Iterable[Notice]) -> None: ...


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read a file, where demur cannot tell."""

    encoding: str | None = None
    sheet: str | None = None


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
