"""The Array API standard's questions about a library."""

from typing import Any

from .. import _dtypes
from .._dtypes import DType
from . import _host
from ._array import DEVICE, check_device
from ._types import isdtype

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")


class __array_namespace_info__:
    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": _host.MAX_AXES}

    def default_device(self) -> str:
        return DEVICE

    def devices(self) -> list[str]:
        return [DEVICE]

    def default_dtypes(self, *, device: object = None) -> dict[str, DType]:
        check_device(device)
        return {"real floating": _dtypes.FLOAT64, "integral": _dtypes.INT64, "indexing": _dtypes.INT64}

    def dtypes(self, *, device: object = None, kind: Any = None) -> dict[str, DType]:
        """Only those that the standard names."""
        check_device(device)
        standard = [dtype for dtype in _dtypes.ALL if dtype.kind != "f" or dtype.itemsize > 2]
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}
