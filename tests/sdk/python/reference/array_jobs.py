"""Checks the file that `examples/array-jobs` saved, by doing each job another way with NumPy.

usage: array_jobs.py FILE.npz
"""

import collections
import sys

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

saved = np.load(sys.argv[1])

points = saved["points"]
centres = points[:8]
for _ in range(10):
    clusters = np.array([np.linalg.norm(points - centre, axis=1) for centre in centres]).argmin(axis=0)
    centres = np.array([points[clusters == cluster].mean(axis=0) for cluster in range(8)])
assert_array_equal(saved["clusters"], clusters, strict=True)
assert_allclose(saved["centres"], centres, rtol=1e-10, strict=True)

groups = collections.defaultdict(list)
for key, amount in zip(saved["keys"].tolist(), saved["amounts"].tolist()):
    groups[key].append(amount)
table = np.array([(key, len(amounts), sum(amounts)) for key, amounts in sorted(groups.items())])
for name, column in zip(["distinct", "counts", "totals"], table.T):
    assert_array_equal(saved[name], column, strict=True)

centred = saved["samples"] - saved["samples"].mean(axis=0)
_, singular_values, rows = np.linalg.svd(centred, full_matrices=False)
directions = np.array([row * np.sign(max(row, key=abs)) for row in rows[:3]]).T
assert_allclose(saved["variances"], singular_values[:3] ** 2 / (len(centred) - 1), rtol=1e-10, strict=True)
assert_allclose(saved["directions"], directions, atol=1e-10, strict=True)
assert_allclose(saved["projected"], centred @ directions, atol=1e-8, strict=True)
