"""Views whose elements overlap."""

from typing import TYPE_CHECKING

from .. import _missing
from .._shapes import sliding_window_view

__all__ = ["sliding_window_view"]

if not TYPE_CHECKING:
    __getattr__ = _missing.refuser(__name__)
