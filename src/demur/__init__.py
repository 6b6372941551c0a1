"""Classification with wrong labels: measure the noise, correct for it, and abstain when unsure."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from demur.errors import DemurWarning as DemurWarning
    from demur.errors import InputError as InputError
    from demur.errors import Notice as Notice
    from demur.noise.model import NoiseModel as NoiseModel

__version__ = "0.1.0"

# Names load on first use, so that `demur --help` imports no scientific library.
_HOMES = {
    "DemurWarning": "errors",
    "InputError": "errors",
    "NoiseModel": "noise.model",
    "Notice": "errors",
}
_MODULES: tuple[str, ...] = ()

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"demur.{name}")
    if name in _HOMES:
        return getattr(import_module(f"demur.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'demur' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
