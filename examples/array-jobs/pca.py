"""Principal component analysis, from the eigenvectors of the covariance."""

import warpbox.numpy as np


def pca(samples: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `count` largest variances, their directions as columns, and the samples along those."""
    centred = samples - samples.mean(axis=0)
    covariance = centred.T @ centred / (len(samples) - 1)
    # Only this small matrix leaves the device.
    variances, directions = np.linalg.eigh(covariance)
    variances = variances[::-1][:count]
    directions = directions[:, ::-1][:, :count]
    # A direction's sign is arbitrary, so its largest element is made positive.
    largest = directions[abs(directions).argmax(axis=0), np.arange(count)]
    directions = directions * np.sign(largest)
    return variances, directions, centred @ directions
