"""The arguments of an offloaded call, on their way to the function or to its twin, and back."""

import array
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from wit_world.imports import offloading as host

from .._buffer import Buffer
from .._dtypes import FLOAT64, INT64, UINT64
from .._errors import call
from ..numpy import _state, asarray, generic, ndarray
from ..numpy._array import Base
from ..numpy._host import MAX_AXES
from ..numpy._sources import is_number
from ._resident import SEQUENCES, Resident, fetch, local
from ._results import Differs, narrowed


class _Size(NamedTuple):
    elements: int
    device_bytes: int
    kind: Any
    """The type of its first number, or its typecode."""


def _size_of(value: Any) -> _Size | None:
    """How large a sequence of numbers seems to be, going by its first item. None for anything else."""
    count = 1
    for _ in range(MAX_AXES):
        if isinstance(value, array.array | memoryview):
            view = memoryview(value)
            return _Size(count * view.nbytes // view.itemsize, count * view.nbytes, view.format)
        if not isinstance(value, list | tuple):
            break
        count *= len(value)
        value = value[0] if value else 0.0
    return _Size(count, 8 * count, type(value)) if is_number(value) else None


def _has_integers(value: Any) -> bool:
    """Whether a list, or a list of lists, has any."""
    while type(value) in (list, tuple) and value and type(value[0]) in (list, tuple):
        value = list(itertools.chain.from_iterable(value))
    return type(value) in (list, tuple) and not set(map(type, value)) <= {float, array.array}


def _widened(own: ndarray) -> ndarray:
    """The numbers as Python computes with them."""
    if own.dtype is UINT64 and (own >> 63).any():
        raise Differs
    return own.astype({"b": own.dtype, "f": FLOAT64}.get(own.dtype.kind, INT64))


@dataclass
class Upload:
    value: Any
    """As the caller passed it."""
    own: ndarray
    """The same on the device, in its own type. The twin never changes this."""
    lent: ndarray
    """The twin's copy."""
    is_written: bool = False


class Arguments:
    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args = args
        self.kwargs = kwargs
        self.given = (*args, *kwargs.values())
        self.uploads: dict[int, Upload] = {}
        """By the `id` of each argument."""
        self.is_widened = False

    def measure(self, size: Callable[..., int] | None) -> tuple[host.Call, list[Base]]:
        """The call as the host weighs it, and the arguments that are on the device already."""
        count = 0
        upload = 0
        resident = []
        for value in self.given:
            if type(value) is Resident:
                value = value._unwrap()
            if isinstance(value, Base):
                resident.append(value)
            elif isinstance(value, SEQUENCES) and (found := _size_of(value)):
                count += found.elements
                upload += found.device_bytes
        count += sum(one.size for one in resident)
        if size is not None:
            count = min(max(int(size(*self.args, **self.kwargs)), 0), (1 << 64) - 1)
        return host.Call(count, upload, sum(one.nbytes for one in resident)), resident

    def kinds(self) -> tuple[Any, ...]:
        """The types of the arguments and of their numbers, on which those of the results depend."""
        return tuple([_kind_of(value) for value in self.given])

    def _call(self, function: Callable[..., Any], move: Callable[[Any], Any]) -> Any:
        return function(*map(move, self.args), **{name: move(value) for name, value in self.kwargs.items()})

    def call_on_cpu(self, function: Callable[..., Any]) -> Any:
        """Arrays of `warpbox.numpy` become lists, and get what the function assigns to those."""
        lists = {id(one): (one, one.tolist()) for one in self.given if isinstance(one, Base)}
        if not lists:
            return self._call(function, local)
        before = [_copy(items) for _, items in lists.values()]
        result = self._call(function, lambda one: lists[id(one)][1] if id(one) in lists else local(one))
        for (value, items), old in zip(lists.values(), before):
            if isinstance(value, ndarray) and value.ndim and items != old:
                value[...] = items
        return result

    def upload(self) -> None:
        for value in self.given:
            is_numbers = type(value) is Resident or isinstance(value, Base)
            if id(value) in self.uploads or not (
                is_numbers or isinstance(value, SEQUENCES) and _size_of(value)
            ):
                continue
            try:
                own: Any = value if isinstance(value, generic) else asarray(value)
            except TypeError, ValueError, OverflowError:
                raise Differs from None
            if own.dtype is FLOAT64 and _has_huge_integers(value, own):
                raise Differs
            self.uploads[id(value)] = Upload(value, own, own)

    def has_buffers(self) -> bool:
        return any(isinstance(value, Buffer) for value in self.given)

    def is_unlike_arrays(self) -> bool:
        """Whether Python may treat these otherwise: an empty sum is the integer 0, and a list may mix its types."""
        for one in self.uploads.values():
            value = one.value._unwrap() if type(one.value) is Resident else one.value
            if one.own.size == 0 or (one.own.dtype is FLOAT64 and _has_integers(value)):
                return True
        return False

    def call_on_gpu(self, function: Callable[..., Any], widens: bool) -> Any:
        """The twin works on copies, which take no memory unless it assigns to them."""
        uploads = list(self.uploads.values())
        for one in uploads:
            one.lent = _widened(one.own) if widens else one.own.copy()
        self.is_widened = any(one.lent.dtype is not one.own.dtype for one in uploads)
        twin = _state.Twin([one.lent for one in uploads], self.is_widened)
        _state.twins.append(twin)
        try:
            return self._call(
                function, lambda one: self.uploads[id(one)].lent if id(one) in self.uploads else one
            )
        finally:
            _state.twins.pop()
            for place, one in enumerate(uploads):
                one.is_written = place in twin.written

    def written(self) -> Iterator[Upload]:
        return (one for one in self.uploads.values() if one.is_written)

    def prepare_write_back(self) -> None:
        """Raises if something that the twin assigned cannot be computed, or does not fit its argument."""
        for one in self.written():
            one.lent = narrowed(one.lent, one.own.dtype)
            call(call(one.lent.raw.to_buffer).wait)

    def write_back(self) -> None:
        """Gives the caller what the twin assigned to its arguments."""
        for one in self.written():
            if _is_on_device(one.value):
                one.value._device = one.lent
            elif isinstance(one.value, ndarray):
                one.value[...] = one.lent
            else:
                _overwrite(local(one.value), one.lent)

    def usual_model(self) -> Any:
        """For results that nothing else is known of: the first argument that was uploaded."""
        first: Any = next((one.value for one in self.uploads.values()), [])
        first = first._model if type(first) is Resident else first
        if not isinstance(first, array.array | memoryview):
            return []
        # Widening has hidden a narrow type, which the result would otherwise have had.
        typecode = memoryview(first).format
        return array.array(typecode) if self.is_widened and typecode in "bBhHiIlLf" else None


def _kind_of(value: Any) -> Any:
    if type(value) is Resident:
        # The same as for what it stands for.
        if value._device is None:
            return _kind_of(value._fetched)
        if isinstance(value._model, array.array):
            return array.array, value._model.typecode
        return type(value._model), {"b": bool, "f": float}.get(value._device.dtype.kind, int)
    if isinstance(value, Base):
        return value.dtype
    found = _size_of(value) if isinstance(value, SEQUENCES) else None
    return type(value), found and found.kind


def _has_huge_integers(value: Any, own: ndarray) -> bool:
    """Whether integers are why a list became float64: it has some beyond int64, and others within."""
    found = _size_of(value) if type(value) in (list, tuple) else None
    return found is not None and found.kind is int and bool((abs(own) >= 2.0**63).any())


def _is_on_device(value: Any) -> bool:
    return type(value) is Resident and value._device is not None


def _copy(items: Any) -> Any:
    if not isinstance(items, list):
        return items
    if items and isinstance(items[0], list):
        return [_copy(row) for row in items]
    return items.copy()


def _overwrite(target: Any, value: ndarray) -> None:
    if value.ndim == 1:
        target[:] = fetch(value, target)
    else:
        for row, new in zip(target, value):
            _overwrite(row, new)
