"""Describes a value in JSON, and compares two descriptions. It runs both with NumPy and in a guest."""

import base64
import math
import struct

LETTERS = {"float16": "e", "float32": "f", "float64": "d", "bool": "?"}
LETTERS |= dict(zip(["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"], "bhiqBHIQ"))


def errors(np):
    """The kinds of exception that a program may tell apart."""
    kinds = (IndexError, KeyError, OverflowError, TypeError, ValueError, ZeroDivisionError, AssertionError)
    return (*kinds, np.exceptions.AxisError, np.linalg.LinAlgError)


def error_names(np, error):
    return [kind.__name__ for kind in errors(np) if isinstance(error, kind)]


def describe(np, value):
    if isinstance(value, np.ndarray | np.generic):
        return {
            "kind": "array" if isinstance(value, np.ndarray) else "scalar",
            "dtype": value.dtype.name,
            "shape": list(value.shape),
            "bytes": base64.b64encode(value.tobytes()).decode(),
        }
    if isinstance(value, tuple | list):
        kind = "list" if isinstance(value, list) else "tuple"
        return {"kind": kind, "items": [describe(np, item) for item in value]}
    if isinstance(value, float):
        return describe(np, np.float64(value)) | {"kind": "float"}
    return {"kind": "other", "text": repr(value)}


def elements(described):
    data = base64.b64decode(described["bytes"])
    return struct.unpack(f"{math.prod(described['shape'])}{LETTERS[described['dtype']]}", data)


def is_close(got, wanted, relative, absolute):
    if math.isnan(wanted):
        return math.isnan(got)
    if relative and math.isfinite(wanted):
        return abs(got - wanted) <= absolute + relative * abs(wanted)
    return got == wanted and math.copysign(1, got) == math.copysign(1, wanted)


def difference(got, wanted, tolerances):
    """Nothing if they agree. `tolerances` has a relative and an absolute one for each type that need not be exact."""
    for field in ("kind", "dtype", "shape", "text"):
        if got.get(field) != wanted.get(field):
            return f"its {field} is {got.get(field)}, not {wanted.get(field)}"
    if "items" in wanted:
        if len(got["items"]) != len(wanted["items"]):
            return f"it has {len(got['items'])} items, not {len(wanted['items'])}"
        found = (difference(*pair, tolerances) for pair in zip(got["items"], wanted["items"]))
        return "; ".join(f"item {place}: {text}" for place, text in enumerate(found) if text)
    if got.get("bytes") == wanted.get("bytes"):
        return None
    relative, absolute = tolerances.get(wanted["dtype"], (0, 0))
    for place, (one, other) in enumerate(zip(elements(got), elements(wanted), strict=True)):
        if not is_close(one, other, relative, absolute):
            return f"element {place} of {wanted['dtype']} {wanted['shape']} is {one}, not {other}"
    return None
