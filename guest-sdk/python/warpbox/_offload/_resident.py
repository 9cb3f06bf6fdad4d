"""A twin's result, which stands in for a list or an `array.array` while its elements stay on the device."""

import array
import operator
from collections.abc import Callable
from typing import Any

from ..numpy import ndarray
from ..numpy._sources import Wrapper

SEQUENCES = (list, tuple, array.array, memoryview)


def fetch(value: ndarray, model: Any) -> Any:
    """The elements, in the same kind of sequence as `model`."""
    if isinstance(model, array.array | memoryview) and value.ndim == 1:
        typecode = model.typecode if isinstance(model, array.array) else model.format
        made = value.toarray()
        return made if made.typecode == typecode else array.array(typecode, made)
    if isinstance(model, list | tuple) and model and value.ndim > 1:
        rows = value.tolist()
        return type(model)(_like(row, model[0]) for row in rows)
    return tuple(value.tolist()) if isinstance(model, tuple) else value.tolist()


def _like(items: Any, model: Any) -> Any:
    if isinstance(model, array.array):
        return array.array(model.typecode, items)
    if isinstance(model, list | tuple) and model and isinstance(items, list):
        return type(model)(_like(item, model[0]) for item in items)
    return tuple(items) if isinstance(model, tuple) else items


class Resident(Wrapper):
    """Any use but `len`, or as an argument of another twin, fetches the elements."""

    def __init__(self, value: ndarray, model: Any) -> None:
        self._device: ndarray | None = value
        self._model = model
        self._fetched: Any = None

    def _unwrap(self) -> Any:
        return self._fetched if self._device is None else self._device

    def _local(self) -> Any:
        if self._device is not None:
            # They may be changed from here on, so the device's copy is of no more use.
            self._fetched = fetch(self._device, self._model)
            self._device = None
        return self._fetched

    def __getattribute__(self, name: str) -> Any:
        if name == "__class__":
            # `isinstance` asks for this, and must see the type that fetching would give.
            kind = type(self._model if self._device is not None else self._fetched)
            if kind not in (array.array, memoryview):
                return kind
            is_flat = self._device is None or self._device.ndim == 1
            return array.array if is_flat else list
        return super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._local(), name)

    def __len__(self) -> int:
        return len(self._unwrap())

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return operator.getitem, (self._local(), slice(None))


def local(value: Any) -> Any:
    return value._local() if type(value) is Resident else value


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: function(*map(local, args))


def _reflect(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda a, b: function(local(b), local(a))


# Python looks for special methods on the class, past `__getattr__`, so each is forwarded by name.
for _name in "getitem setitem delitem contains add iadd mul imul eq ne lt le gt ge".split():  # noqa: SIM905
    setattr(Resident, f"__{_name}__", _forward(getattr(operator, _name)))
for _function in (iter, reversed, repr, str, hash, format):
    setattr(Resident, f"__{_function.__name__}__", _forward(_function))
for _name, _method in (
    ("__radd__", _reflect(operator.add)),
    ("__rmul__", _reflect(operator.mul)),
    ("__buffer__", _forward(lambda items, flags: memoryview(items))),
):
    setattr(Resident, _name, _method)
