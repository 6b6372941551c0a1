"""The error and warning types, for warning filters and tracebacks that name this module."""

from demur._core.errors import DemurWarning, InputError, Notice

__all__ = ["DemurWarning", "InputError", "Notice"]
