"""What to write in place of the parts of NumPy that this lacks."""

from collections.abc import Callable
from typing import Never

_ADVICE = {
    "complex64 complex128 cdouble csingle angle roots": (
        "there are no complex numbers; keep the real and imaginary parts in two arrays"
    ),
    "fft": "there are no complex numbers and no FFTs; use `convolve`, or a product with sines and cosines",
    "eig eigvals": "their results may be complex; for a symmetric matrix, use `eigh` or `eigvalsh`",
    "str_ bytes_ char strings object_ datetime64 timedelta64 rec recarray void longdouble float128": (
        "an array holds bools, integers or reals of up to 64 bits; keep anything else in Python's lists"
    ),
    "ma": "keep a mask beside the array, and pass it as `where=`",
    "matrix asmatrix": "use arrays, and `@`",
    "memmap": "use `load`, or `asarray(warpbox.store.load_file(path, dtype))`",
    "as_strided": "use `sliding_window_view`, `broadcast_to` or a slice",
}
_OTHERWISE = "write it with the functions that are here, or as a kernel, or in Python on `a.tolist()`"


def refuser(owner: str) -> Callable[[str], Never]:
    """The `__getattr__` of a module."""

    def refuse(name: str) -> Never:
        advice = next((advice for names, advice in _ADVICE.items() if name in names.split()), _OTHERWISE)
        raise AttributeError(f"{owner} has no {name!r}; {advice}")

    return refuse
