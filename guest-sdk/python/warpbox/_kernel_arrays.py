"""Arrays as the arguments of a kernel, which may write to them."""

import contextlib
from collections.abc import Container, Iterator

from wit_world.imports import compute, tensors

from ._arguments import Argument, Packed
from ._buffer import Buffer
from ._errors import Error, call
from .numpy import _state, ndarray


def _arrays_in(value: Argument, is_pointer: bool) -> list[ndarray]:
    if isinstance(value, Packed):
        return [target for target in value._pointers.values() if isinstance(target, ndarray)]
    return [value] if isinstance(value, ndarray) and (value.ndim or is_pointer) else []


def _replaced(value: Argument, is_pointer: bool, buffers: Iterator[Buffer]) -> Argument:
    if isinstance(value, Packed):
        pointers = value._pointers.items()
        return Packed(
            value._data, {at: next(buffers) if isinstance(to, ndarray) else to for at, to in pointers}
        )
    return next(buffers) if _arrays_in(value, is_pointer) else value


def _is_writable(buffer: Buffer) -> bool:
    try:
        buffer.write(b"")
    except Error:
        return False
    return True


@contextlib.contextmanager
def arrays_as_buffers(
    kernel: compute.Kernel, args: tuple[Argument, ...], pointers: Container[int]
) -> Iterator[list[Argument]]:
    """The arguments of one launch, with a buffer in the place of each array. `pointers` are indices of parameters."""
    found = [(index, one) for index, value in enumerate(args) for one in _arrays_in(value, index in pointers)]
    if not found:
        yield list(args)
        return
    _state.note_buffer_use()
    raws = call(
        tensors.kernel_buffers, kernel, [tensors.KernelArgument(index, one.raw) for index, one in found]
    )
    buffers = [Buffer._of(raw, one.dtype, one.size) for raw, (_, one) in zip(raws, found)]
    try:
        for buffer, (_, one) in zip(buffers, found):
            # Only a twin needs to know for sure. The host gives a read-only buffer where the kernel only reads.
            if not _state.twins or _is_writable(buffer):
                _state.note_write(one)
        unused = iter(buffers)
        yield [_replaced(value, index in pointers, unused) for index, value in enumerate(args)]
    finally:
        for buffer in buffers:
            buffer.close()
