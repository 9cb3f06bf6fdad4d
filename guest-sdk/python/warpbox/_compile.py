"""Traces a function of arrays once for each form of its arguments, and then replays it as one plan.

The *form* of a value is the value with its arrays taken out: its nesting, the type and shape of each array, and
whatever else is in it. The arguments' form is the key of the cache, and the results' form rebuilds them.
"""

import functools
import operator
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from wit_world.imports import tensors

from . import _native
from ._buffer import Buffer
from ._errors import BadType, call
from ._handles import number_of
from ._native import Array
from .numpy import _host, _state, ndarray
from .numpy._sources import Wrapper, held

_MAX_TRACES = 64
"""For one function. Beyond it, the trace that has gone unused for longest is dropped."""

_ONLY_ARRAYS = {ndarray}
_type_and_shape = operator.attrgetter("_element", "shape")

type _Form = tuple[Any, ...]


def _form_of(value: Any, arrays: list[Any]) -> _Form:
    """Appends the value's arrays. A form starts with the value's type, so 1, 1.0 and True all differ."""
    kind = type(value)
    if isinstance(value, Array):
        arrays.append(value)
        return kind, value._element, value.shape
    if kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_make")):
        return kind, tuple([_form_of(item, arrays) for item in value])
    if kind is dict:
        return kind, tuple([(_form_of(key, []), _form_of(item, arrays)) for key, item in value.items()])
    if kind is float:
        # By its bits, since 0.0 equals -0.0, and NaN equals nothing.
        return kind, struct.pack("d", value)
    if issubclass(kind, Buffer | Wrapper):
        raise BadType("a compiled function takes and gives arrays; make one with `np.asarray`")
    return kind, value


def _rebuild(form: _Form, arrays: Iterator[Any]) -> Any:
    kind = form[0]
    content = form[1]
    if issubclass(kind, Array):
        array = next(arrays)
        return array if type(array) is kind else _as_kind(array, kind)
    if kind is tuple or kind is list:
        return kind([_rebuild(item, arrays) for item in content])
    if issubclass(kind, tuple) and hasattr(kind, "_make"):
        return kind._make([_rebuild(item, arrays) for item in content])
    if kind is dict:
        return {_rebuild(key, arrays): _rebuild(item, arrays) for key, item in content}
    return struct.unpack("d", content)[0] if kind is float else content


def _as_kind(array: Array, kind: Any) -> Array:
    """The host does not tell a scalar from an array with no axes."""
    return (_native.apply if kind._is_scalar else _native.make)("copy", (array,))


def _check_constants(form: _Form) -> None:
    """Refuses results in which an array could hide from the trace."""
    kind = form[0]
    if kind is dict:
        for _, item in form[1]:
            _check_constants(item)
    elif kind is tuple or kind is list or hasattr(kind, "_make"):
        for item in form[1]:
            _check_constants(item)
    elif not issubclass(kind, Array | int | float | str | bytes | None):
        raise BadType(
            "a compiled function returns arrays, numbers and texts, which may be in tuples, lists and "
            f"dictionaries, and not a {kind.__name__}"
        )


class _Trace(NamedTuple):
    plan: tensors.Compiled
    results: _Form


def _trace(function: Callable[..., Any], form: _Form, arrays: list[Array]) -> _Trace:
    raws = call(tensors.begin_trace, [held(one).raw for one in arrays])
    _state.is_tracing = True
    try:
        placeholders = [_host.adopt(raw, one._is_scalar) for raw, one in zip(raws, arrays)]
        args, kwargs = _rebuild(form, iter(placeholders))
        results: list[Array] = []
        result_form = _form_of(function(*args, **kwargs), results)
        _check_constants(result_form)
    except BaseException:
        tensors.abandon_trace()
        raise
    finally:
        _state.is_tracing = False
    return _Trace(call(tensors.finish_trace, [held(one).raw for one in results]), result_form)


def compile[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorates a function of arrays, so that each call is one call to the host.

    The function runs once for each set of shapes, types and other arguments, which must be hashable. Arrays may be
    in tuples, lists and dictionaries. It cannot read an array, assign to its arguments or draw random numbers,
    and its other effects happen only when it is traced. Arrays that it uses from outside are read anew by each call.
    """
    traces: dict[_Form, _Trace] = {}

    @functools.wraps(function)
    def compiled(*args: P.args, **kwargs: P.kwargs) -> Any:
        if _state.is_tracing:
            return function(*args, **kwargs)
        if not kwargs and set(map(type, args)) == _ONLY_ARRAYS:
            # The usual call has a shorter key, which takes no Python for each argument.
            arrays: list[Any] = list(args)
            key = tuple(map(_type_and_shape, args))
        else:
            arrays = []
            key = _form_of((args, kwargs), arrays)
        try:
            trace = traces.get(key)
        except TypeError as error:
            raise BadType(f"a compiled function takes arrays and hashable values: {error}") from None
        if trace is None:
            trace = _trace(function, _form_of((args, kwargs), []), arrays)
            if len(traces) == _MAX_TRACES:
                del traces[next(iter(traces))]
        else:
            del traces[key]
        # A dictionary keeps its order, so the trace that was used last is at the end.
        traces[key] = trace
        return _rebuild(trace.results, iter(_native.call_compiled(number_of(trace.plan), arrays)))

    return compiled
