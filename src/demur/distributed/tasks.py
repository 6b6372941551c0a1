"""Work on partitions, as tasks that Dask can run again if it loses a worker."""

import io
import operator
import pickle
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from demur._core.on_dask import is_dask
from demur.noise.findings import Findings

Parts = Sequence[Delayed]
_FAN_IN = 8


def each(name: str, work: Callable[..., Any], *arguments: Iterable[Any]) -> list[Delayed]:
    """A lazy `map`. `work` is sent once, and `name` is what the dashboard calls it."""
    sent = _task("send", _Sent, packed(work))
    return [_task(name, operator.call, sent, *one) for one in zip(*arguments, strict=True)]


def merged(parts: Parts, merge: Callable[[Any, Any], Any]) -> Delayed:
    """The parts combined in a tree, in their order, so that the result does not depend on which finishes first."""
    while len(parts) > 1:
        groups = [list(parts[start : start + _FAN_IN]) for start in range(0, len(parts), _FAN_IN)]
        parts = each("merge", lambda group: reduce(merge, group), groups)
    return parts[0]


def gathered(parts: Parts) -> list[Any]:
    return _task("gather", list, list(parts)).compute()


def kept(parts: Parts) -> list[Delayed]:
    """The same parts, computed once and held by the workers."""
    return list(dask.persist(*parts))


def as_array(parts: Parts, sizes: Iterable[float], like: np.ndarray) -> da.Array:
    """One lazy array from parts that have the type and width of `like`. A size is NaN if it is unknown."""
    name, rest = f"array-{uuid.uuid4().hex}", like.shape[1:]
    layer: dict[Any, Any] = {(name, at, *(0 for _ in rest)): part.key for at, part in enumerate(parts)}
    graph = HighLevelGraph.from_collections(name, layer, parts)  # type: ignore[arg-type]
    return da.Array(graph, name, (tuple(sizes), *((width,) for width in rest)), meta=like[:0])


def packed(work: Any) -> bytes:
    """`work` pickled without the rows of any estimate, and any Dask collection, that it happens to refer to."""
    stream = io.BytesIO()
    _Packer(stream).dump(work)
    return stream.getvalue()


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, Findings) and thing.rows is not None:
            return _same, (replace(thing, rows=None),)  # type: ignore[arg-type]
        return (_same, (None,)) if is_dask(thing) else super().reducer_override(thing)


class _Sent:
    """Work that goes from worker to worker as the client's bytes, and is unpacked once on each.

    Running it fills its caches. Pickling it meanwhile can fail, and Dask then waits for ever for the transfer.
    """

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    @cached_property
    def _work(self) -> Callable[..., Any]:
        return pickle.loads(self._pickled)

    def __call__(self, *arguments: Any) -> Any:
        return self._work(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._pickled,)


def _task(name: str, function: Callable[..., Any], *arguments: Any) -> Delayed:
    return dask.delayed(function, name=name)(*arguments, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def _same(thing: Any) -> Any:
    return thing
