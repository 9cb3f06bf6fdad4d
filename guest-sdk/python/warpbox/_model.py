"""ONNX models, which the host compiles to guarded kernels."""

import collections.abc
import os
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from wit_world.imports import models

from . import _dtypes
from ._dtypes import DType
from ._errors import BadType, call
from ._handles import Resource, text
from .numpy import _host, _sources, ndarray


class Port(NamedTuple):
    """An input or an output. What the model does not declare is None."""

    name: str
    dtype: DType | None
    shape: tuple[int | str, ...] | None
    """An axis whose length each call chooses is its name, which may be empty."""


class Outputs(tuple[ndarray, ...]):
    """A tuple of a model's outputs, which their names index too."""

    _names: tuple[str, ...]

    def keys(self) -> tuple[str, ...]:
        """With this, `dict(outputs)` and `next_model(**outputs)` work."""
        return self._names

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self._names:
            raise KeyError(f"the model has no output {key!r}; its outputs are {list(self._names)}")
        return super().__getitem__(self._names.index(key))


def _ports(declared: Iterable[models.Port]) -> tuple[Port, ...]:
    dtypes = {dtype.code: dtype for dtype in _dtypes.ALL}
    ports = []
    for port in declared:
        shape = None if port.shape is None else tuple(axis.value for axis in port.shape)
        ports.append(Port(port.name, dtypes.get(port.element), shape))
    return tuple(ports)


def _as_input(name: str, value: Any, dtype: DType | None) -> ndarray:
    """Plain numbers and lists take the declared type. Anything else has a type of its own, which the host checks."""
    is_plain = isinstance(value, list | tuple | range) or _sources.is_number(value)
    if dtype is None or not is_plain:
        return _sources.held(value)
    if dtype.kind == "f":
        return _sources.convert(value, dtype)
    natural = _sources.convert(value)
    if natural.dtype.kind == "f" and natural.size:
        raise BadType(f"the input {name!r} takes {dtype}, and was given floats; round them first")
    return natural if natural.dtype is dtype else _sources.convert(value, dtype)


class Model(Resource[models.Model]):
    """Call it with its inputs, by name or in order. The outputs stay on the device.

        model = Model("model.onnx")
        logits = model(input_ids=[[101, 7592, 102]])["logits"]

    A tenant's requests share each model, so opening one that is loaded costs nothing.
    """

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Opens a file that was deployed with the function, or that `--dir` granted."""
        self._hold(call(models.Model.open, text(os.fspath(path), "the path")))

    @classmethod
    def from_bytes(cls, onnx: collections.abc.Buffer) -> Self:
        """For a model that has no external data, such as one in the project's `assets`."""
        model = cls.__new__(cls)
        model._hold(call(models.Model.from_bytes, bytes(memoryview(onnx))))
        return model

    def _hold(self, raw: models.Model) -> None:
        super().__init__(raw)
        self.inputs = _ports(raw.inputs())
        self.outputs = _ports(raw.outputs())

    def prepare(self) -> None:
        """Loads the weights, and compiles the kernels that usual shapes need, so that later calls start sooner."""
        call(self.raw.prepare)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Outputs:
        dtypes = {port.name: port.dtype for port in self.inputs}
        if len(args) > len(dtypes):
            raise BadType(f"the model was given {len(args)} inputs, and takes {list(dtypes)}")
        given = dict(zip(dtypes, args))
        for name, value in kwargs.items():
            if name in given:
                raise BadType(f"the input {name!r} was given twice")
            given[text(name, "an input's name")] = value

        inputs = [(name, _as_input(name, value, dtypes.get(name)).raw) for name, value in given.items()]
        outputs = Outputs(map(_host.adopt, call(self.raw.run, inputs)))
        outputs._names = tuple(port.name for port in self.outputs)
        return outputs
