"""The exceptions that NumPy has beside Python's."""

from .._errors import AxisError

__all__ = ["AxisError"]
