"""Arguments and results on their way between a function's form and its twin's.

A *model* is a small value with the types of a function's result and none of its data, such as `([], 0)` for a
list and a number. It says which Python types the twin's arrays become.
"""

import array
import typing
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from wit_world.imports import arrays
from wit_world.imports import offload as host

from .._buffer import Buffer
from .._errors import InvalidArgument, Mismatch
from ..numpy import asarray, ndarray
from ..numpy._host import MAX_AXES
from ..numpy._value import Value
from ._resident import Resident, fetch, local

_SEQUENCES = (list, tuple, array.array, memoryview)
_MAX_FIELDS = 16
"""A longer tuple is taken for data, and not for several results."""


class Unfit(InvalidArgument):
    """An argument that no array can hold."""


class _Size(NamedTuple):
    elements: int
    device_bytes: int


class SavedArray(NamedTuple):
    """An array that is no view, and the value that it had before a twin ran."""

    root: Value
    value: arrays.Array


def _size_of(value: Any) -> _Size | None:
    """How large a sequence of numbers seems to be, going by its first item. None for anything else."""
    count = 1
    for _ in range(MAX_AXES):
        if isinstance(value, array.array | memoryview):
            view = memoryview(value)
            return _Size(count * view.nbytes // view.itemsize, count * view.nbytes)
        if not isinstance(value, list | tuple):
            break
        count *= len(value)
        value = value[0] if value else 0.0
    if not isinstance(value, int | float):
        return None
    itemsize = 8 if isinstance(value, float) else 4
    return _Size(count, count * itemsize)


class Arguments:
    """The arguments of one call, and the arrays that its twin was given for them."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args = args
        self.kwargs = kwargs
        self.given = (*args, *kwargs.values())
        self.uploads: dict[int, tuple[Any, ndarray]] = {}
        """Each argument with the twin's array for it, by its `id`."""

    def measure(self, size: Callable[..., int] | None) -> tuple[host.Call, list[ndarray]]:
        """The call as the host weighs it, and the arguments that are on the device already."""
        count = 0
        upload = 0
        resident = []
        for value in self.given:
            if type(value) is Resident:
                value = value._unwrap()
            if isinstance(value, ndarray):
                resident.append(value)
            elif isinstance(value, _SEQUENCES) and (found := _size_of(value)):
                count += found.elements
                upload += found.device_bytes
        count += sum(one.size for one in resident)
        if size is not None:
            count = min(max(int(size(*self.args, **self.kwargs)), 0), (1 << 64) - 1)
        return host.Call(count, upload, sum(one.nbytes for one in resident)), resident

    def _call(self, function: Callable[..., Any], move: Callable[[Any], Any]) -> Any:
        return function(*map(move, self.args), **{name: move(value) for name, value in self.kwargs.items()})

    def call_on_cpu(self, function: Callable[..., Any]) -> Any:
        """Arrays of `warpbox.numpy` become lists, and get what the function assigns to those."""
        lists = {id(one): (one, one.tolist()) for one in self.given if isinstance(one, ndarray)}
        if not lists:
            return self._call(function, local)
        before = [_copy(items) for _, items in lists.values()]
        result = self._call(function, lambda one: lists[id(one)][1] if id(one) in lists else local(one))
        for (value, items), old in zip(lists.values(), before):
            if items != old:
                value[...] = items
        return result

    def spare_arrays(self) -> None:
        """Makes the twin work on copies of arrays, as it does of lists."""
        self.uploads |= {id(one): (one, one.copy()) for one in self.given if isinstance(one, ndarray)}

    def save_arrays(self) -> list[SavedArray]:
        """A twin assigns straight to arguments that are arrays. Their values never change, so none is copied."""
        roots = [one._root for one in self.given if isinstance(one, ndarray)]
        return [SavedArray(root, root.raw) for root in roots]

    def restore_arrays(self, saved: list[SavedArray]) -> None:
        """Undoes what a twin that failed has assigned, and frees what was uploaded for it."""
        self.uploads.clear()
        for root, value in saved:
            if root.raw is not value:
                root._assign(value)

    def call_on_gpu(self, function: Callable[..., Any]) -> Any:
        return self._call(function, self._upload)

    def _upload(self, value: Any) -> Any:
        if id(value) not in self.uploads:
            if type(value) is not Resident and not (isinstance(value, _SEQUENCES) and _size_of(value)):
                return value
            try:
                self.uploads[id(value)] = value, asarray(value)
            except (TypeError, ValueError, OverflowError) as error:
                raise Unfit(f"an argument cannot go to the device: {error}") from None
        return self.uploads[id(value)][1]

    def wait_for_assignments(self) -> None:
        """Raises if something that `write_back` must fetch cannot be computed."""
        for value, uploaded in self.uploads.values():
            if uploaded._version and not _is_on_device(value):
                uploaded.tobuffer().wait()

    def write_back(self) -> None:
        """Gives the caller what the twin assigned to its arguments."""
        for value, uploaded in self.uploads.values():
            if not uploaded._version:
                continue
            if _is_on_device(value):
                value._device = uploaded
            else:
                _overwrite(local(value), uploaded)

    def both_sides(self) -> list[tuple[Any, ndarray]]:
        """Each argument as the function left it, and as its twin did."""
        return list(self.uploads.values())

    def model(self) -> Any:
        """For results that nothing else is known of: the first argument that was uploaded."""
        first: Any = next((value for value, _ in self.uploads.values()), [])
        first = first._model if type(first) is Resident else first
        return None if isinstance(first, array.array | memoryview) else []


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


def _is_fields(value: Any) -> bool:
    return type(value) is not Resident and isinstance(value, tuple) and len(value) <= _MAX_FIELDS


def model_of(result: Any) -> Any:
    """The model of what a function has returned."""
    if type(result) is Resident:
        return result._model
    if isinstance(result, array.array):
        return array.array(result.typecode)
    if isinstance(result, dict):
        return {key: model_of(value) for key, value in result.items()} if len(result) <= _MAX_FIELDS else {}
    if _is_fields(result):
        return _rebuild(result, map(model_of, result))
    if isinstance(result, list | tuple):
        return (list if isinstance(result, list) else tuple)(map(model_of, result[:1]))
    return 0


def declared_model(function: Callable[..., Any]) -> Any:
    """The model from a function's annotation, for a twin that runs before it ever has."""

    def model(hint: Any) -> Any:
        kind = typing.get_origin(hint) or hint
        parts = typing.get_args(hint)
        if kind in (list, tuple):
            return kind(model(part) for part in parts if part is not ...)
        return None if kind is array.array else 0

    try:
        return model(function.__annotations__["return"])
    except AttributeError, KeyError, NameError:
        return 0


def _rebuild(like: tuple[Any, ...], fields: Iterator[Any]) -> tuple[Any, ...]:
    make: Callable[[Iterator[Any]], tuple[Any, ...]] = getattr(like, "_make", tuple)
    return make(fields)


def as_arrays(results: Any) -> Any:
    """Snapshots, since the twin may keep what it returns, and change it later."""
    if isinstance(results, ndarray | Buffer):
        return asarray(results).copy()
    if isinstance(results, dict):
        return {key: as_arrays(value) for key, value in results.items()}
    if isinstance(results, tuple):
        return _rebuild(results, map(as_arrays, results))
    return list(map(as_arrays, results)) if isinstance(results, list) else results


def leaves(results: Any) -> Iterator[Any]:
    if isinstance(results, dict | tuple | list):
        for part in results.values() if isinstance(results, dict) else results:
            yield from leaves(part)
    else:
        yield results


def as_python(results: Any, model: Any, usual: Any, lazy: bool) -> Any:
    """A model of None stands for an `array.array` of the result's own type."""
    if isinstance(results, ndarray):
        if results.ndim == 0:
            return results.item()
        model = model if model is None or isinstance(model, _SEQUENCES) else usual
        if model is None:
            model = array.array("B" if results.dtype.kind == "b" else results.dtype.char)
        return Resident(results, model) if lazy else fetch(results, model)
    if isinstance(results, dict):
        known = model if isinstance(model, dict) else {}
        return {key: as_python(value, known.get(key, 0), usual, lazy) for key, value in results.items()}
    if isinstance(results, tuple | list):
        models = model if isinstance(model, tuple) and len(model) == len(results) else [0] * len(results)
        fields = (as_python(*pair, usual, lazy) for pair in zip(results, models))
        if isinstance(results, list):
            return list(fields)
        return _rebuild(models if isinstance(models, tuple) else results, fields)
    return results


def expected(values: Any) -> ndarray:
    """What the function gave, whose integers may be past those of its twin."""
    try:
        return asarray(values)
    except OverflowError:
        return asarray(values, float)


def pairs(wanted: Any, got: Any, name: str) -> Iterator[tuple[Any, Any]]:
    """Each of a function's results beside its twin's."""
    if not isinstance(got, dict | tuple | list):
        if isinstance(got, ndarray | float) and not isinstance(wanted, (*_SEQUENCES, int, float)):
            raise Mismatch(f"`{name}` gave a {type(wanted).__name__} on the CPU, and numbers on the GPU")
        yield wanted, got
        return
    if set(_keys(got)) != set(_keys(wanted)):
        raise Mismatch(f"`{name}` gave results of one form on the CPU, and of another on the GPU")
    for key in _keys(got):
        yield from pairs(wanted[key], got[key], name)


def _keys(value: Any) -> list[Any]:
    """The keys or indices of several results. One result alone has the key None."""
    if isinstance(value, dict):
        return list(value)
    if isinstance(value, _SEQUENCES):
        return list(range(len(value)))
    return [None]
