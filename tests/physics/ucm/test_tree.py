from itertools import product

import numpy as np
import pytest

from ucmdist.modelling import Invalid
from ucmdist.physics.ucm.tree import Teacher


def plain_matrix(branching, zeta):
    """Ω from each unit's path down from the root."""
    paths = list(product(*map(range, reversed(branching))))
    matrix = np.eye(len(paths))
    for (row, one), (column, other) in product(enumerate(paths), repeat=2):
        if one != other:
            level = len(branching) - np.flatnonzero(np.not_equal(one, other))[0]
            matrix[row, column] = zeta[level - 1] / np.prod(branching[:level])
    return matrix


def test_a_teacher_exists_where_its_matrix_is_positive_definite_and_has_that_spectrum():
    rng, existing = np.random.default_rng(0), 0
    for _ in range(100):
        branching = rng.choice([1, 3, 5], rng.integers(1, 4), p=[0.2, 0.6, 0.2])
        zeta = rng.uniform(0, 6, len(branching))
        matrix = plain_matrix(branching, zeta)
        spectrum = np.linalg.eigvalsh(matrix)
        if spectrum[0] < 0:
            with pytest.raises(Invalid, match="positive definite"):
                Teacher(branching, zeta)
            continue
        existing += 1
        teacher = Teacher(branching, zeta)
        assert teacher.width == len(matrix)
        np.testing.assert_allclose(teacher.overlap_matrix(), matrix)
        claimed = np.repeat(teacher.eigenvalues, teacher.multiplicities)
        np.testing.assert_allclose(np.sort(claimed), spectrum)
    assert 20 < existing < 80


def test_eigenspaces_are_numbered_from_the_input():
    teacher = Teacher([3, 5], [1, 2])
    within_a_block = np.r_[1, -1, np.zeros(13)]
    between_blocks = np.repeat([1, -1, 0, 0, 0], 3)
    vectors = within_a_block, between_blocks, np.ones(15)
    for vector, eigenvalue in zip(vectors, teacher.eigenvalues, strict=True):
        np.testing.assert_allclose(teacher.overlap_matrix() @ vector, eigenvalue * vector, 0, 1e-14)
    assert teacher.multiplicities.tolist() == [10, 4, 1]


@pytest.mark.parametrize(("branching", "zeta"), [([5], [5]), ([3, 3], [0.3, 3.6])])
def test_a_singular_matrix_is_invalid(branching, zeta):
    with pytest.raises(Invalid, match="positive definite"):
        Teacher(branching, zeta)


def test_even_branching_is_invalid():
    with pytest.raises(Invalid, match="odd"):
        Teacher([3, 4], [0, 0])


def test_the_load_at_each_level():
    teacher = Teacher([5, 3], [0, 0])
    assert [teacher.load(2.0, level) for level in range(3)] == [30, 6, 2]
    with pytest.raises(Invalid, match="level"):
        teacher.load(2.0, 3)
