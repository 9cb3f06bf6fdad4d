"""What to write in place of the parts of NumPy that this lacks."""

from typing import Never

_ADVICE = {
    "random": "make the numbers with Python's `random`, and pass them to `array`",
    "linalg": "a norm is `sqrt((a * a).sum(axis))`",
    "int64 intp int_ long uint32 uint64": "use int32, or float64 for integers up to 2^53",
    "int8 int16 uint8 uint16 float16 complex64 complex128": "the types are bool, int32, float32 and float64",
    "nan_to_num nansum nanmean nanmin nanmax": "replace NaN with `where(isnan(a), 0, a)`",
    "ndim shape size": "it is an attribute of an array",
}
_OTHERWISE = "write it with the functions that are here, or as a kernel, or in Python on `a.tolist()`"


def missing(name: str) -> Never:
    advice = next((advice for names, advice in _ADVICE.items() if name in names.split()), _OTHERWISE)
    raise AttributeError(f"warpbox.numpy is a part of NumPy, and has no {name!r}; {advice}")
