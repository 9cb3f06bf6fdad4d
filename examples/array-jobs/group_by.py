"""SQL's `SELECT key, COUNT(*), SUM(amount) ... GROUP BY key ORDER BY key`."""

import warpbox.numpy as np


def group_by(keys: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct keys, and the count and the total of each. Totals of int64 are exact."""
    distinct, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    totals = np.zeros(len(distinct), amounts.dtype)
    np.add.at(totals, groups, amounts)
    return distinct, counts, totals
