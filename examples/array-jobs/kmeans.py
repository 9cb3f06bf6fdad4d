"""Lloyd's k-means."""

import warpbox
import warpbox.numpy as np


@warpbox.compile
def step(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Moves each centre to the mean of the points that are nearest to it."""
    # The differences between every point and every centre are never stored.
    nearest = ((points[:, None, :] - centres) ** 2).sum(axis=-1).argmin(axis=1)
    sums = np.zeros_like(centres)
    counts = np.zeros(len(centres), np.int32)
    np.add.at(sums, nearest, points)
    np.add.at(counts, nearest, 1)
    means = sums / counts.astype(sums.dtype)[:, None]
    return np.where(counts[:, None] > 0, means, centres), nearest


def kmeans(points: np.ndarray, k: int, rounds: int = 10) -> tuple[np.ndarray, np.ndarray]:
    """The centres, and the cluster of each point. The first `k` points are the first centres."""
    centres = points[:k].copy()
    for _ in range(rounds):
        centres, nearest = step(points, centres)
    return centres, nearest
