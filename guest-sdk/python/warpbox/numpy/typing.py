"""Names for annotations."""

from typing import Any

from ._array import ndarray

type ArrayLike = Any
type DTypeLike = Any
type NDArray[Element] = ndarray
