"""Dense patterns and the label's probability, by methods that share nothing with the package's."""

import numpy as np
from scipy.special import erfc


def dense(patterns, inputs):
    """[pattern, input], with entries ±1/√N."""
    bits = np.unpackbits(patterns.T.copy().view(np.uint8), axis=1, bitorder="little")
    return (2.0 * bits[:, :inputs] - 1) / np.sqrt(inputs)


def one_layer(fields, variances):
    """p for fields[unit, example], to about 1e-5.

    The noise is independent noise plus a common part, which is imaginary where the units' noises
    are anticorrelated. Given that part, the majority's probability is a polynomial.
    """
    width, z = len(fields), np.arange(-16, 16.1, 0.2)
    common = np.sqrt(complex(variances[1] - variances[0]) / width) * z
    counts = np.zeros((width + 1, fields.shape[1], len(z)), complex)
    counts[0] = 1
    for up in erfc(-(fields[..., None] + common) / np.sqrt(2 * variances[0])) / 2:
        counts = counts * (1 - up) + np.roll(counts, 1, axis=0) * up
    weights = np.exp(-z * z / 2)
    return counts[width // 2 + 1 :].sum(axis=0).real @ weights / weights.sum()
