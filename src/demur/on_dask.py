"""Tells Dask input from any other, without importing Dask."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def is_dask(*values: Any) -> bool:
    """Whether any of them is a Dask collection."""
    return any(hasattr(type(value), "__dask_graph__") for value in values)


def by_partition(method: Method) -> Method:
    """Let a model's method that works row by row take a Dask collection as X, and give lazy arrays for it."""

    @wraps(method)
    def dispatch(self: Any, X: Any, **options: Any) -> Any:
        if not is_dask(X):
            return method(self, X, **options)
        from demur.distributed.predict import predicted

        return predicted(self, method.__name__, X, options)

    return cast(Method, dispatch)
