"""Pairs a function with its twin on the GPU, and lets the host choose which runs.

In `auto` a call tells the host the sizes of its arguments (`begin`), runs the side that it is given, and reports
the end (`finish`). For a very short function the host also grants a lease: a number of equal calls that may run
on the CPU without asking.

The function is the reference. It runs at most once in a call, and in `auto` it takes the place of a twin that
fails, with its lists and arrays as the caller passed them.
"""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from wit_world.imports import offload as host

from .._errors import Error, InvalidArgument, Mismatch, call
from ..numpy import asarray, evaluate, ndarray
from . import _values
from ._values import Arguments, Unfit

_MODES = ("auto", "cpu", "gpu", "check")
_MAX_NAME_BYTES = 256
"""The limit of the WIT's `begin`."""


def offload[**P, R](
    twin: Callable[..., Any],
    *,
    mode: str | None = None,
    size: Callable[..., int] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    lazy: bool = True,
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorates a function of lists or `array.array`s, whose callers need not change.

    `twin` gets each of those as an array of `warpbox.numpy`, and other arguments as they are. It
    returns arrays, or buffers that its kernels wrote. The caller gets a stand-in for the list, which stays on
    the device until it is looked at; with `lazy=False`, the list itself.

    `mode`, by default the variable WARPBOX_OFFLOAD, is `auto`, `cpu`, `gpu` or `check`. The last runs both,
    and raises `Mismatch` unless they agree within `rtol` and `atol`. `size` takes the call's arguments and
    says what the work grows with, where that is not the number of their elements.

    If the twin fails in `auto`, the function runs instead, and the first such failure is reported on standard
    error. In `gpu` and `check` the call raises it.
    """
    if not callable(twin):
        raise TypeError(f"the twin must be a function, which may launch kernels, not {type(twin).__name__}")
    tolerance = None
    if rtol is not None or atol is not None:
        tolerance = host.Tolerance(float(rtol or 0), float(atol or 0))

    def decorate(cpu: Callable[P, R]) -> Callable[P, R]:
        pair = _Pair(cpu, twin, size, tolerance, lazy)

        @functools.wraps(cpu)
        def chosen(*args: P.args, **kwargs: P.kwargs) -> Any:
            return pair.run(mode or os.environ.get("WARPBOX_OFFLOAD") or "auto", Arguments(args, kwargs))

        return chosen

    return decorate


class _Pair:
    """A function and its twin, with what they keep between calls."""

    def __init__(
        self,
        cpu: Callable[..., Any],
        gpu: Callable[..., Any],
        size: Callable[..., int] | None,
        tolerance: host.Tolerance | None,
        lazy: bool,
    ) -> None:
        self.cpu = cpu
        self.gpu = gpu
        self.size = size
        self.tolerance = tolerance
        self.lazy = lazy
        name = f"{getattr(cpu, '__module__', '')}.{getattr(cpu, '__qualname__', type(cpu).__name__)}"
        if name.endswith("<lambda>"):
            name += f":{cpu.__code__.co_firstlineno}"
        self.name = name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")
        self.model: Any = _values.declared_model(cpu)
        """A small likeness of what the function returns, which says what the twin's results become."""
        self.leased_call: host.Call | None = None
        self.leased_calls_left = 0
        self.has_warned = False

    def run(self, mode: str, arguments: Arguments) -> Any:
        if mode == "auto":
            return self.choose(arguments)
        if mode == "cpu":
            return self.on_cpu(arguments)
        if mode == "gpu":
            results, resident = self.on_gpu(arguments)
            evaluate(*resident)
            result = self.for_caller(results, arguments)
            arguments.write_back()
            return result
        if mode == "check":
            return self.check(arguments)
        raise InvalidArgument(f"the offload mode is one of {', '.join(_MODES)}, not {mode!r}")

    def on_cpu(self, arguments: Arguments) -> Any:
        result = arguments.call_on_cpu(self.cpu)
        self.model = _values.model_of(result)
        return result

    def on_gpu(self, arguments: Arguments) -> tuple[Any, list[ndarray]]:
        results = _values.as_arrays(arguments.call_on_gpu(self.gpu))
        return results, [leaf for leaf in _values.leaves(results) if isinstance(leaf, ndarray)]

    def for_caller(self, results: Any, arguments: Arguments) -> Any:
        return _values.as_python(results, self.model, arguments.model(), self.lazy)

    def choose(self, arguments: Arguments) -> Any:
        request, inputs = arguments.measure(self.size)
        if self.leased_calls_left and request == self.leased_call:
            self.leased_calls_left -= 1
            return self.on_cpu(arguments)
        plan = call(host.begin, self.name, request, [one.raw for one in inputs])
        self.leased_call = request
        self.leased_calls_left = plan.repeats
        if plan.side is host.Side.CPU:
            result = self.on_cpu(arguments)
            call(host.finish, plan.ticket, [])
            return result
        saved = arguments.save_arrays()
        try:
            result = self.try_twin(plan.ticket, arguments)
        except Unfit:
            pass  # The twin is not at fault, so there is nothing to warn of.
        except Exception as error:  # noqa: BLE001
            self.warn_once(error)
        else:
            arguments.write_back()
            return result
        # This is outside the handler, so that an error of the function's own is not chained to the twin's.
        arguments.restore_arrays(saved)
        return self.on_cpu(arguments)

    def try_twin(self, ticket: int, arguments: Arguments) -> Any:
        """Takes every step of a call on the GPU that can fail, and changes none of the caller's lists."""
        results, resident = self.on_gpu(arguments)
        call(host.finish, ticket, [one.raw for one in resident])
        arguments.wait_for_assignments()
        return self.for_caller(results, arguments)

    def warn_once(self, error: Exception) -> None:
        if self.has_warned:
            return
        self.has_warned = True
        kind = f"error[{error.code}]" if isinstance(error, Error) else type(error).__name__
        warning = f"warning: the GPU twin of `{self.name}` failed, so it ran on the CPU: {kind}: {error}"
        print(warning, file=sys.stderr)

    def check(self, arguments: Arguments) -> Any:
        arguments.spare_arrays()
        results, resident = self.on_gpu(arguments)
        evaluate(*resident)
        expected = self.on_cpu(arguments)
        for wanted, got in [*_values.pairs(expected, results, self.name), *arguments.both_sides()]:
            if isinstance(got, ndarray | float):
                call(host.compare, self.name, _values.expected(wanted).raw, asarray(got).raw, self.tolerance)
            elif wanted != got:
                raise Mismatch(f"`{self.name}` gave {wanted!r} on the CPU, and {got!r} on the GPU")
        return expected
