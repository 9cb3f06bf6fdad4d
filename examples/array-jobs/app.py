"""Three jobs in ordinary NumPy, on seeded random data.

usage: warpbox run "$(warpbox build examples/array-jobs)" [ROWS [FILE.npz]]

With a file, in a folder that `--dir` grants, it saves the data and the results there.
"""

import sys

import warpbox.numpy as np
from group_by import group_by
from kmeans import kmeans
from pca import pca

rows = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
rng = np.random.default_rng(1)

homes = rng.uniform(-20, 20, (8, 4))
points = homes[np.arange(rows) % 8] + rng.normal(size=(rows, 4))
centres, clusters = kmeans(points, 8)
print(f"k-means: clusters of {np.bincount(clusters)}, within {abs(centres - homes).max():.3f} of their homes")

accounts = rng.integers(10**17, 10**18, 1000)
keys = rng.choice(accounts, rows)
amounts = rng.integers(-(10**12), 10**13, rows)
distinct, counts, totals = group_by(keys, amounts)
best = totals.argmax()
print(
    f"group-by: of {len(distinct)} accounts, {distinct[best]} has the most: {totals[best]} in {counts[best]} rows"
)

samples = rng.normal(size=(rows, 3)) * [9, 5, 2] @ rng.normal(size=(3, 12)) + rng.normal(size=(rows, 12))
variances, directions, projected = pca(samples, 3)
print(
    f"PCA: 3 of 12 directions have {variances.sum() / samples.var(axis=0, ddof=1).sum():.1%} of the variance"
)

if len(sys.argv) > 2:
    np.savez(
        sys.argv[2],
        points=points,
        centres=centres,
        clusters=clusters,
        keys=keys,
        amounts=amounts,
        distinct=distinct,
        counts=counts,
        totals=totals,
        samples=samples,
        variances=variances,
        directions=directions,
        projected=projected,
    )
