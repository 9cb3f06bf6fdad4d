"""Lets `json` write what stands in for a list or a number. It looks at an object's true type."""

import json
from typing import Any

from ._offload._resident import Resident, local
from .numpy import ndarray

_refuse = json.JSONEncoder.default


def _default(encoder: json.JSONEncoder, o: Any) -> Any:
    if type(o) is Resident:
        return local(o)
    if isinstance(o, ndarray) and o.ndim == 0:
        return o.item()
    return _refuse(encoder, o)


setattr(json.JSONEncoder, "default", _default)  # noqa: B010
