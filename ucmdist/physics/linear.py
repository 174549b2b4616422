"""Linear algebra for a few unknowns. Unlike LAPACK under Numba, it passes NaN on, never raises."""

import numpy as np
from numpy.typing import NDArray

from ucmdist.modelling.jit import kernel

Floats = NDArray[np.float64]


@kernel
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for index in range(len(a)):
        total += a[index] * b[index]
    return total


@kernel
def moved(start: Floats, direction: Floats, length: float) -> Floats:
    end = start.copy()
    for index in range(len(end)):
        end[index] += length * direction[index]
    return end


@kernel
def solve(system: Floats, right: Floats) -> float:
    """Overwrite `right` with system⁻¹ · right, and return the sign of the determinant."""
    matrix, size, sign = system.copy(), len(right), 1.0
    for column in range(size):
        pivot = column
        for row in range(column + 1, size):
            if abs(matrix[row, column]) > abs(matrix[pivot, column]):
                pivot = row
        for j in range(column, size):
            matrix[column, j], matrix[pivot, j] = matrix[pivot, j], matrix[column, j]
        right[column], right[pivot] = right[pivot], right[column]
        if (pivot != column) != (matrix[column, column] < 0):
            sign = -sign
        for row in range(column + 1, size):
            factor = matrix[row, column] / matrix[column, column]
            for j in range(column + 1, size):
                matrix[row, j] -= factor * matrix[column, j]
            right[row] -= factor * right[column]
    for row in range(size - 1, -1, -1):
        for j in range(row + 1, size):
            right[row] -= matrix[row, j] * right[j]
        right[row] /= matrix[row, row]
    return sign
