"""How far a long piece of work has come. It goes to the logger `demur`, from which a command draws its bar."""

import logging
import threading
from collections.abc import Callable
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

SHARE_DONE = "share_done"  # an attribute of the DEBUG records, whose message names the work
_log = logging.getLogger("demur")


class Progress:
    """Work of `total` units, which any thread may report on."""

    def __init__(self, work: str, total: float) -> None:
        self._work = work
        self._total = total
        self._done = 0.0
        self._lock = threading.Lock()
        self.advance(0)

    def advance(self, units: float = 1) -> None:
        with self._lock:
            self._done += units
            share = min(self._done / self._total, 1.0) if self._total else 1.0
            _log.debug("%s", self._work, extra={SHARE_DONE: share})

    def counting(self, work: Callable[[Item], Result]) -> Callable[[Item], Result]:
        """The same function, each call of which is one unit."""

        def counted(item: Item) -> Result:
            result = work(item)
            self.advance()
            return result

        return counted
