"""The inputs of each job, and what is compared of its results, written once for NumPy, CuPy and `warpbox.numpy`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

SAMPLES = 64
CLUSTERS = 32
COMPONENTS = 8
BINS = 256


def integers(np: Any, count: int, salt: int, bits: int) -> Any:
    """The top bits of SplitMix64, which every library computes alike."""
    z = (np.arange(count, dtype=np.uint64) + np.uint64(salt << 40)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return (z >> np.uint64(64 - bits)).astype(np.int64)


def reals(np: Any, shape: tuple[int, ...], salt: int, dtype: str = "float32", spread: float = 1) -> Any:
    """From `-spread` up to `spread`."""
    units = integers(np, math.prod(shape), salt, 24) / 2**23 - 1
    return (units * spread).astype(dtype).reshape(shape)


def inputs(np: Any, job: str, dtype: str, is_small: bool) -> list[Any]:
    bits = 12 if is_small else 24
    count = 1 << bits
    rows, width = (32, 256) if is_small else (16_384, 4096)
    match job:
        case "softmax":
            return [reals(np, (rows, width), 1, dtype, 4)]
        case "layer_norm":
            return [
                reals(np, (rows, width), 1, dtype),
                reals(np, (width,), 2, dtype),
                reals(np, (width,), 3, dtype),
            ]
        case "linear":
            m, k, n = (16, 24, 96) if is_small else (512, 768, 3072)
            return [reals(np, (m, k), 1, dtype), reals(np, (k, n), 2, dtype, 0.1), reals(np, (n,), 3, dtype)]
        case "gemm":
            return [reals(np, (width, width), salt, dtype) for salt in (1, 2)]
        case "sort" | "cumsum" | "histogram":
            return [abs(reals(np, (count,), 1, dtype))]
        case "gather" | "scatter_add":
            return [reals(np, (count,), 1, dtype), integers(np, count, 2, bits)]
        case "kmeans":
            homes = reals(np, (CLUSTERS, 16), 1, dtype, 10)
            return [homes[np.arange(count // 16) % CLUSTERS] + reals(np, (count // 16, 16), 2, dtype)]
        case "group_by":
            accounts = integers(np, count >> 8, 1, 62)
            return [accounts[integers(np, count, 2, bits - 8)], integers(np, count, 3, 40)]
        case "pca":
            # Each variance is well apart from the next, so that the directions can be compared.
            sizes = (0.8 ** np.arange(64)).astype(dtype)
            return [reals(np, (count // 16, 64), 1, dtype) * sizes + 1]
    raise ValueError(f"there is no job {job}")


def primitives(np: Any) -> dict[str, Callable[..., Any]]:
    def scatter_add(values: Any, places: Any) -> Any:
        totals = np.zeros_like(values)
        np.add.at(totals, places, values)
        return totals

    return {
        "sort": np.sort,
        "cumsum": np.cumsum,
        "gather": lambda values, places: values[places],
        "scatter_add": scatter_add,
        "histogram": lambda values: np.histogram(values, BINS, (0, 1))[0],
    }


def digest(np: Any, results: Sequence[Any]) -> list[list[Any]]:
    """For each result, some of its elements, and then a number that depends on them all."""
    found = []
    for result in results:
        flat = result.ravel()
        whole = abs(flat).mean(dtype=np.float64) if flat.dtype.kind == "f" else flat.sum()
        found.append([*flat[:: flat.size // SAMPLES | 1].tolist(), whole.item()])
    return found
