"""The one entry to Dask from the layers below it. Telling Dask input from any other does not import Dask."""

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def is_dask(*values: Any) -> bool:
    """Whether any of them is a Dask collection."""
    return any(hasattr(type(value), "__dask_graph__") for value in values)


def dask_forms() -> ModuleType:
    """The functions that turn Dask collections into demur's rows. Dask is optional, so they load only now."""
    import demur.distributed.dask_forms

    return demur.distributed.dask_forms


def by_partition(method: Method) -> Method:
    """Let a model's method that works row by row take a Dask collection as X, and give lazy arrays for it."""

    @wraps(method)
    def dispatch(self: Any, X: Any, **options: Any) -> Any:
        if not is_dask(X):
            return method(self, X, **options)
        return dask_forms().predicted(self, method.__name__, X, options)

    return cast(Method, dispatch)
