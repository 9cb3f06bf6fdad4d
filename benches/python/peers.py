"""The jobs of `guest/jobs.py` with `torch.compile`, CuPy and cuBLAS. On the CPU device, NumPy stands in for them all."""

import functools
import importlib
import math
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from guest import jobs
from timing import ON_GPU

np: Any = importlib.import_module("cupy" if ON_GPU else "numpy")
LIBRARY = "CuPy" if ON_GPU else "NumPy"


class Peer(NamedTuple):
    name: str
    run: Callable[[], Any]


def wait() -> None:
    if ON_GPU:
        np.cuda.Device().synchronize()


def add_at(target: Any, places: Any, values: Any) -> None:
    """CuPy adds uint64 atomically, and not int64. The bits are the same."""
    if target.dtype == np.int64:
        target = target.view(np.uint64)
        values = values.view(np.uint64)
    np.add.at(target, places, values)


@functools.cache
def example(name: str) -> Any:
    """The function of one of the examples' files, which finds this library in the place of `warpbox.numpy`."""
    library = types.SimpleNamespace(**{**vars(np), "add": types.SimpleNamespace(at=add_at)})
    package = types.SimpleNamespace(numpy=library, compile=lambda function: function)
    modules: Any = sys.modules
    modules.update({"warpbox": package, "warpbox.numpy": library})
    return getattr(importlib.import_module(name), name)


def kmeans_by_products(points: Any) -> tuple[Any, Any]:
    """As one would tune it for a library that stores every step: the distances come from a product."""
    centres = points[: jobs.CLUSTERS].copy()
    for _ in range(10):
        nearest = ((centres * centres).sum(axis=1) - points @ (2 * centres).T).argmin(axis=1)
        members = (nearest[:, None] == np.arange(jobs.CLUSTERS)).astype(points.dtype)
        centres = members.T @ points / members.sum(axis=0)[:, None]
    return centres, nearest


def with_torch(job: str, inputs: list[Any]) -> Peer:
    import torch

    # This keeps TF32 out.
    torch.set_float32_matmul_precision("highest")
    tensors = [torch.from_dlpack(one) for one in inputs]
    if job == "gemm":
        return Peer("cuBLAS", lambda: torch.matmul(*tensors))
    functional = torch.nn.functional
    functions = {
        "softmax": lambda x: torch.softmax(x, -1),
        "layer_norm": lambda x, weight, bias: functional.layer_norm(x, x.shape[-1:], weight, bias),
        "linear": lambda x, weight, bias: functional.gelu(x @ weight + bias),
    }
    compiled = torch.compile(functions[job], dynamic=False)
    return Peer("torch.compile", lambda: compiled(*tensors))


def written_out(job: str, x: Any, *others: Any) -> Any:
    x = x.astype("float32")
    if job == "softmax":
        return np.exp(x) / np.exp(x).sum(-1, keepdims=True)
    if job == "layer_norm":
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * others[
            0
        ] + others[1]
    if job == "gemm":
        return x @ others[0]
    y = x @ others[0] + others[1]
    return y * (1 + np.vectorize(math.erf)(y / math.sqrt(2))) / 2


def peers(job: str, dtype: str) -> list[Peer]:
    inputs = jobs.inputs(np, job, dtype, is_small=not ON_GPU)
    wait()
    match job:
        case "softmax" | "layer_norm" | "linear" | "gemm":
            return [with_torch(job, inputs) if ON_GPU else Peer(LIBRARY, lambda: written_out(job, *inputs))]
        case "kmeans":
            same = Peer(LIBRARY, lambda: example(job)(*inputs, jobs.CLUSTERS))
            return [same, Peer(f"{LIBRARY}, rewritten with products", lambda: kmeans_by_products(*inputs))]
        case "group_by":
            return [Peer(LIBRARY, lambda: example(job)(*inputs))]
        case "pca":
            return [Peer(LIBRARY, lambda: example(job)(*inputs, jobs.COMPONENTS))]
    function = jobs.primitives(np)[job]
    return [Peer(LIBRARY, lambda: function(*inputs))]


def digest(given: Any) -> Any:
    results = given if isinstance(given, tuple) else (given,)
    return jobs.digest(np, [one if isinstance(one, np.ndarray) else np.from_dlpack(one) for one in results])
