"""Lets `json` write what stands in for a list or a number. It looks at an object's true type."""

import json
import json.encoder
from collections.abc import Callable
from typing import Any

from ._offload._resident import Resident, local
from .numpy._array import Base

_refuse = json.JSONEncoder.default
_make_encoder = vars(json.encoder)["_make_iterencode"]


def _default(encoder: json.JSONEncoder, o: Any) -> Any:
    if type(o) is Resident:
        return local(o)
    if isinstance(o, Base) and o.ndim == 0:
        return o.item()
    return _refuse(encoder, o)


def _make_encoder_for_scalars(
    markers: Any, default: Any, write_text: Any, indent: Any, write_float: Callable[[float], str], *rest: Any
) -> Any:
    """`json.dump` encodes in Python, where a float64 scalar passes for a `float` and never reaches `default`."""
    return _make_encoder(markers, default, write_text, indent, lambda o: write_float(float(o)), *rest)


setattr(json.JSONEncoder, "default", _default)  # noqa: B010
vars(json.encoder)["_make_iterencode"] = _make_encoder_for_scalars
