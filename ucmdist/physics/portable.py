"""Array functions whose last bits do not depend on the CPU's vector instructions.

NumPy has its own exp and log for AVX-512, and BLAS sums in an order that suits the CPU. These use
the C library and NumPy's plain sums. They are meant for small arrays.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

exp, log, log1p, cosh = (
    np.vectorize(function, [float]) for function in (math.exp, math.log, math.log1p, math.cosh)
)


def dot(left: ArrayLike, right: ArrayLike) -> Any:
    """The sum of products over the last axis of `left` and the first of `right`."""
    left, right = np.asarray(left), np.asarray(right)
    spread = left.reshape(left.shape + (1,) * (right.ndim - 1))
    return (spread * right).sum(axis=left.ndim - 1)
