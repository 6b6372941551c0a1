"""A fitted model's answers for each partition."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd

from demur._core.errors import InputError
from demur._core.threads import thread_map
from demur.classifiers.new_rows import sampled_positions
from demur.classifiers.table_model import TableModel
from demur.distributed.partitions import Parts, aligned, as_array, each, gathered, starts_of
from demur.scoring.features import take


def predicted(model: Any, method: str, X: Any, options: Mapping[str, Any]) -> Any:
    """A lazy array for each that the method gives. One row is tried at once, so that a mismatch shows early."""
    model, parts = on_one_thread(model), aligned(X=X)

    def answer(features: Any) -> Any:
        with thread_map(1):
            return getattr(model, method)(features, **options)

    tried = _first(each("try", lambda part: answer(take(part["X"], slice(1))) if len(part["X"]) else None, parts))
    several = isinstance(tried, tuple)
    empty: Any = tuple(one[:0] for one in tried) if several else tried[:0]
    answers = each(method, lambda part: answer(part["X"]) if len(part["X"]) else empty, parts)
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    if not several:
        return as_array(answers, sizes, empty)
    return tuple(as_array(each("pick", itemgetter(at), answers), sizes, like) for at, like in enumerate(empty))


def sampled_rows(X: Any, sample_weight: Any, size: int) -> tuple[Any, np.ndarray | None]:
    """In memory, the rows and weights that `sampled_positions` would choose of the whole."""
    parts = aligned(X=X) if sample_weight is None else aligned(X=X, sample_weight=sample_weight)
    sizes = np.array(gathered(each("count", lambda part: len(part["X"]), parts)))
    starts = starts_of(sizes)
    chosen = sampled_positions(np.arange(sizes.sum()), size)
    rows = [
        own - start for own, start in zip(np.split(chosen, np.searchsorted(chosen, starts[1:])), starts, strict=True)
    ]
    taken = gathered(each("take", lambda part, own: {name: take(part[name], own) for name in part}, parts, rows))
    join = pd.concat if hasattr(taken[0]["X"], "iloc") else np.concatenate
    weights = None if sample_weight is None else np.concatenate([part["sample_weight"] for part in taken])
    return join([part["X"] for part in taken]), weights


def on_one_thread(model: Any) -> Any:
    """A copy that starts no threads of its own, since the workers already fill the cores."""
    if isinstance(model, TableModel):
        return replace(model, estimator=on_one_thread(model.estimator))
    return copy.copy(model).set_params(n_jobs=1)


def _first(parts: Parts) -> Any:
    for part in parts:
        if (value := part.compute()) is not None:
            return value
    raise InputError("X has no rows to predict.")
