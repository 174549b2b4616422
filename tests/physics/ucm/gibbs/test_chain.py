"""The chain samples the Gibbs measure, and the tests that say so notice when it does not."""

import math
from functools import cache

import numpy as np
import pytest

from tests.physics.ucm.gibbs import plain
from ucmdist.physics.ucm.gibbs.chain import Chain, raise_walls, sweep
from ucmdist.physics.ucm.tree import Teacher

AGREES, DISAGREES = 4.5, 8.0  # In standard errors.


def uncorrelated(teacher):
    return Teacher(teacher.branching, [0] * teacher.depth)


def statistics(students, target, examples, branching):
    """Of students [..., unit, input]. None depends on how the units are numbered."""
    units = plain.normalised(students)
    fields = examples @ np.swapaxes(units, -1, -2)
    total = units.sum(axis=-2)
    columns = [
        total @ plain.normalised(target).sum(axis=0),
        (total**2).sum(axis=-1),
        (students**2).mean(axis=(-1, -2)),
        (fields > 0).mean(axis=(-1, -2)),
        np.log(abs(fields).min(axis=(-1, -2)) + 1e-9),
        (plain.output(fields, branching) < 0).sum(axis=-1),
    ]
    return np.stack(columns, axis=-1)


@cache
def rejection_sample(teacher, inputs, count, student, beta):
    """An instance, and draws from the prior that were kept with the chance exp(−β errors)."""
    rng, kept = np.random.default_rng(1), []
    prior = teacher if student == "matched" else uncorrelated(teacher)
    target, instance = plain.draw(rng, teacher, inputs, count, prior=prior)
    examples, root = plain.examples_of(instance), np.linalg.cholesky(prior.overlap_matrix())
    while len(kept) < 600:
        drawn = np.tensordot(root, rng.standard_normal((teacher.width, 20_000, inputs)), 1)
        fields = np.moveaxis(drawn @ examples.T, 0, -1)
        errors = (plain.output(fields, teacher.branching) < 0).sum(axis=1)
        kept.extend(drawn.swapaxes(0, 1)[rng.random(len(errors)) < math.exp(-beta) ** errors])
    return target, instance, np.array(kept)


def rejection_z(teacher, inputs, count, student, beta, sweep=sweep):
    """The largest gap between the means of chains and of the rejection sample."""
    target, instance, kept = rejection_sample(teacher, inputs, count, student, beta)
    rng, examples = np.random.default_rng(4), plain.examples_of(instance)
    paths = np.empty((30, 30, teacher.width, inputs))
    for path in paths:
        chain = Chain.at(instance, target)
        sweep(instance, chain, np.full(30, beta), rng)
        for state in path:
            sweep(instance, chain, np.full(2, beta), rng)
            state[:] = chain.weights[:, :inputs]
    context = target[:, :inputs], examples, teacher.branching
    exact, found = statistics(kept, *context), statistics(paths, *context).mean(axis=1)
    error = np.sqrt(exact.var(axis=0) / len(exact) + found.var(axis=0, ddof=1) / len(found))
    return np.max(abs(found.mean(axis=0) - exact.mean(axis=0)) / np.maximum(error, 1e-12))


TINY = Teacher([3], [1.2]), 5, 12
TINY_TREE = Teacher([3, 3], [0.9, 1.5]), 9, 9


@pytest.mark.parametrize("beta", [math.inf, 0.8])
@pytest.mark.parametrize("student", ["matched", "free"])
@pytest.mark.parametrize("system", [TINY, TINY_TREE], ids=["3", "3x3"])
def test_chains_agree_with_rejection_sampling(system, student, beta):
    assert rejection_z(*system, student, beta) < AGREES


def with_the_free_prior(instance, *rest):
    sweep(instance._replace(precision=np.eye(len(instance.precision))), *rest)


def at_half_the_beta(instance, chain, betas, rng):
    sweep(instance, chain, betas / 2, rng)


@pytest.mark.parametrize(
    ("student", "beta", "faulty"),
    [
        pytest.param("matched", math.inf, with_the_free_prior, id="prior"),
        pytest.param("matched", 0.8, at_half_the_beta, id="temperature"),
        pytest.param("matched", math.inf, plain.walls_on_every_pattern(), id="walls"),
        pytest.param("free", math.inf, plain.stop_after_bounces(4), id="bounces"),
    ],
)
def test_rejection_sampling_notices_a_fault(student, beta, faulty):
    assert rejection_z(*TINY, student, beta, faulty) > DISAGREES


def exchange_z(teacher, sweep=sweep, instances=1500, inputs=16, count=96):
    """A teacher drawn from the prior is a Gibbs sample, and a sweep must leave it one."""
    rng, changes, moved = np.random.default_rng(2), [], []

    def describe(instance, chain):
        units = plain.normalised(chain.weights[:, :inputs].astype(float))
        fields = plain.examples_of(instance) @ units.T
        nearest = np.log(abs(fields).min() + 1e-9)
        return np.array([(units.sum(axis=0) ** 2).sum(), raise_walls(instance, chain, 0), nearest])

    for _ in range(instances):
        target, instance = plain.draw(rng, teacher, inputs, count, exact=False)
        chain = Chain.at(instance, target)
        before = describe(instance, chain)
        sweep(instance, chain, np.full(6, math.inf), rng)
        changes.append(describe(instance, chain) - before)
        moved.append((plain.normalised(chain.weights) * plain.normalised(target)).sum(axis=1))
    assert np.mean(moved) < 0.99
    return np.max(abs(np.mean(changes, axis=0)) / np.std(changes, axis=0)) * math.sqrt(instances)


@pytest.mark.parametrize(
    "teacher", [Teacher([3], [0]), Teacher([3], [1.5]), Teacher([3, 3], [1, 2])], ids=str
)
def test_student_and_teacher_are_exchangeable(teacher):
    assert exchange_z(teacher) < AGREES


@pytest.mark.parametrize(
    ("zeta", "faulty"),
    [
        pytest.param(1.5, with_the_free_prior, id="prior"),
        pytest.param(0, plain.walls_on_every_pattern(), id="walls"),
        pytest.param(0, plain.stop_after_bounces(32), id="bounces"),
    ],
)
def test_the_exchange_notices_a_fault(zeta, faulty):
    assert exchange_z(Teacher([3], [zeta]), faulty, instances=300) > DISAGREES


def test_the_means_of_planting_faults_is_itself_sound():
    assert exchange_z(Teacher([3], [1.5]), plain.sweep_with(), instances=300) < AGREES


@pytest.mark.parametrize("beta", [math.inf, 1.0])
@pytest.mark.parametrize(
    ("branching", "inputs", "count"),
    [([1], 33, 50), ([5], 64, 333), ([3, 1, 3], 70, 401), ([3, 3, 3], 130, 700)],
)
def test_a_chain_keeps_its_books(branching, inputs, count, beta):
    rng, teacher = np.random.default_rng(3), Teacher(branching, [0.3] * len(branching))
    target, instance = plain.draw(rng, teacher, inputs, count)
    chain = Chain.at(instance, target)
    sweep(instance, chain, np.full(20, beta), rng)
    tried, refused, _ = chain.tally
    assert tried == 20 * teacher.width
    assert refused <= 1
    assert not chain.weights[:, inputs:].any()
    fields = plain.examples_of(instance) @ chain.weights[:, :inputs].T / math.sqrt(inputs)
    np.testing.assert_allclose(chain.sums[: teacher.width, :count].T, fields, atol=1e-5)
    outputs = plain.output(fields, branching)
    np.testing.assert_array_equal(np.sign(chain.sums[-1, :count]), outputs)
    assert (outputs < 0).any() == (beta < math.inf)

    for unit in (0, teacher.width - 1):
        flipped = np.where(np.arange(teacher.width) == unit, -fields, fields)
        decided = np.flatnonzero(plain.output(flipped, branching) != outputs)
        np.testing.assert_array_equal(chain.chosen[: raise_walls(instance, chain, unit)], decided)
