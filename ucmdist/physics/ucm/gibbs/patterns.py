"""Patterns of ±1 as bits, and the fields that a weight vector has on them.

A set of patterns is a uint32 array [word, pattern], padded to whole vectors, so that lanes run
over patterns. A set bit stands for +1, and the bits beyond the N inputs are clear.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ucmdist.modelling.jit import kernel
from ucmdist.physics.ucm.gibbs.lanes import (
    LANES,
    floats,
    load,
    look_up,
    plus_lane_number,
    store,
    where,
)

Bits = NDArray[np.uint32]
Singles = NDArray[np.float32]

lean_kernel = kernel(_nrt=False)
"""For kernels that allocate nothing: without it, counting references takes a third of a bounce."""

WORD = 32
_CACHE_LINE = 64


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


def word_masks(inputs: int) -> Bits:
    """The bits in use in each word of a pattern. Words come in pairs."""
    used = np.clip(inputs - WORD * np.arange(2 * math.ceil(inputs / (2 * WORD))), 0, WORD)
    return ((1 << used) - 1).astype(np.uint32)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def random_patterns(rng: np.random.Generator, inputs: int, count: int) -> Bits:
    masks = word_masks(inputs)
    return rng.integers(1 << WORD, size=(len(masks), count), dtype=np.uint32) & masks[:, None]


@kernel(_nrt=True)  # It allocates, and must not inherit the setting of a lean caller.
def project(weights: Singles, inputs: int, patterns: Bits, count: int, fields: Singles) -> None:
    """fields = w·x/√N on the first `count` patterns. The weights are zero-padded to whole words."""
    scale = np.float32(1 / math.sqrt(inputs))
    used = (inputs + WORD - 1) // WORD
    # What each group of four inputs adds to the field, for its 16 possible values.
    shares = np.empty((used * WORD // 4, LANES), np.float32)
    for group in range(len(shares)):
        share = floats(0)
        for bit in range(4):
            weight = scale * weights[4 * group + bit]
            share += where(plus_lane_number(0) & (1 << bit) != 0, weight, -weight)
        store(shares, (group, 0), share)
    for start in range(0, count, LANES):
        field = floats(0)
        for word in range(used):
            bits = load(patterns, (word, start))
            for group in range(8):
                field += look_up(load(shares, (8 * word + group, 0)), bits >> 4 * group)
        store(fields, start, field)
