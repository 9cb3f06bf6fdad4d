"""Plans: work that is recorded once, and then queued with one call."""

from collections.abc import Callable
from typing import Self, SupportsIndex

from wit_world.imports import plans

from . import _dtypes
from ._arguments import Argument, NumberInput, lower
from ._buffer import Buffer
from ._dtypes import DTypeLike
from ._errors import call
from ._handles import Resource, unsigned


class Inputs:
    """Declares the arguments of the plan that is being recorded, in order."""

    def buffer(self, size: SupportsIndex, dtype: DTypeLike = "float32") -> Buffer:
        """Stands for a buffer that each run gives. That may have another length."""
        dtype = _dtypes.resolve(dtype)
        nbytes = unsigned(size, 60, "a buffer's length") * dtype.itemsize
        return Buffer.from_raw(call(plans.buffer_input, nbytes, dtype.code), dtype)

    def number(self) -> NumberInput:
        return NumberInput(call(plans.number_input))


class Plan(Resource[plans.Plan]):
    """Recorded launches, products, writes, fills and copies. A run costs about as much as one launch."""

    @classmethod
    def record(cls, calls: Callable[[Inputs], object]) -> Self:
        """Records the work that `calls` would queue, and queues none of it. It can be used as a decorator.

        There, a new buffer is a temporary that each run makes anew. Any other buffer is captured: each run
        uses it as it is then.
        """
        call(plans.start)
        try:
            calls(Inputs())
            return cls(call(plans.finish))
        finally:
            plans.abandon()

    def run(self, *args: Argument) -> None:
        """Queues the work, with a buffer or a number for each input. If any is refused, none is queued."""
        lowered = [lower(value, False, f"argument {index} of the plan") for index, value in enumerate(args)]
        call(self.raw.run, lowered)
