"""The libraries for HDF5 and ROOT, which are optional."""

from importlib import import_module
from typing import Any

from demur._core.errors import InputError


def physics_library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise InputError(
            "HDF5 and ROOT files need the physics extra. In demur's folder: pip install '.[physics]'."
        ) from None
