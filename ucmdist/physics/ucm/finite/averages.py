"""The Monte Carlo averages over the student's fields, at given overlaps."""

import numpy as np

from ucmdist.physics.ucm.finite.integrands import INFORMATION, Doubles, integrands
from ucmdist.physics.ucm.finite.medians import margin, wiring, workspace
from ucmdist.physics.ucm.finite.sampling import BATCHES, Draws, Sampling, batches
from ucmdist.physics.ucm.tree import Teacher


def averages(teacher: Teacher, odds: Doubles, sampling: Sampling, count: int = BATCHES) -> Doubles:
    """One row per batch: ε_g, the label's entropy S, and F_m = A_m / (1 − x_m) for each m.

    `odds` is s_m = x_m / (1 − x_m), which keeps its digits at both ends.
    """
    chosen = batches(teacher.width, sampling)[:count]
    return np.array([_batch_averages(teacher, odds, batch, sampling) for batch in chosen])


def _batch_averages(teacher: Teacher, odds: Doubles, batch: Draws, sampling: Sampling) -> Doubles:
    white, node_shifts, pool, offsets = batch
    dimensions, sizes = teacher.multiplicities, np.array(teacher.block_sizes)
    eigenvalues = np.where(dimensions > 0, teacher.eigenvalues, 0)
    noise = np.sqrt(eigenvalues / (1 + odds))
    signal = noise * np.sqrt(odds)

    def steps(amplitudes: Doubles) -> Doubles:
        """Σ_{m<L} amplitude_m Π_m as weights of the sums over blocks of each level."""
        return np.diff(amplitudes[:-1], prepend=0, append=0) / sizes

    known = np.zeros(white.shape)
    for size, step in zip(sizes, steps(signal), strict=True):
        blocks = known.reshape(len(known), -1, size)
        blocks += step * white.reshape(blocks.shape).sum(-1, np.float64, keepdims=True)
    # Measured from their margin, the fields that matter are small: float32 resolves any noise.
    centres = margin(known, teacher.branching).copy()
    total = integrands(
        (known - centres[:, None]).astype(np.float32),
        centres,
        node_shifts,
        signal[-1] / np.sqrt(teacher.width),
        noise[-1] / np.sqrt(teacher.width),
        pool,
        offsets,
        steps(noise).astype(np.float32),
        wiring(teacher.branching),
        workspace(teacher.branching, sampling.inner),
    )
    total[INFORMATION:] *= eigenvalues / np.maximum(dimensions, 1)
    return total / len(white)
