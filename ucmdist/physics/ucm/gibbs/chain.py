"""A Markov chain of students, which moves one first-layer unit at a time."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ucmdist.physics.simd import aligned_zeros, append, arange, lean_kernel, mask_of
from ucmdist.physics.ucm.gibbs.billiard import (
    OUT_OF_REACH,
    UNFINISHED,
    Walls,
    fly_about_centre,
    fly_about_origin,
    sine_and_versine,
    turn_round,
)
from ucmdist.physics.ucm.gibbs.instance import Doubles, Instance
from ucmdist.physics.ucm.gibbs.network import evaluate, pivotal, set_fields
from ucmdist.physics.ucm.gibbs.patterns import LANES, Singles, project

BOUNCES_PER_INPUT = 2.0
_LONGEST_FLIGHT = 0.9
"""tan(T/2), just short of the quarter turn after which free weights are independent."""


class Chain(NamedTuple):
    """A student, with the room that its moves need."""

    weights: Singles
    sums: Singles
    tally: NDArray[np.int64]
    """The moves tried, the moves refused, and the bounces."""
    walls: Walls
    chosen: NDArray[np.uint32]
    """The pattern behind each wall."""
    fields: Singles
    vectors: Singles

    @classmethod
    def at(cls, instance: Instance, weights: Singles) -> "Chain":
        inputs, _, patterns, parents, _ = instance
        count = patterns.shape[1]
        sums = aligned_zeros((len(parents) + 1, count), np.float32)
        evaluate(weights, inputs, parents, patterns, sums)
        return cls(
            weights.copy(),
            sums,
            tally=np.zeros(3, np.int64),
            walls=Walls.room_for(inputs, patterns),
            chosen=np.zeros(count, np.uint32),
            fields=aligned_zeros((count,), np.float32),
            vectors=aligned_zeros((3, weights.shape[1]), np.float32),
        )


@lean_kernel
def raise_walls(instance: Instance, chain: Chain, unit: int) -> int:
    """Make a wall of each pattern that is pivotal for the unit, and count them."""
    _, examples, patterns, parents, _ = instance
    sums, walls, chosen = chain.sums, chain.walls, chain.chosen
    count = 0
    for start in range(0, examples, LANES):
        bits = pivotal(parents, sums, unit, start) & ((1 << min(LANES, examples - start)) - 1)
        count += append(chosen, count, start + arange(LANES, np.uint32), mask_of(bits, LANES))
    for word in range(len(patterns)):
        for wall in range(count):
            walls.normals[word, wall] = patterns[word, chosen[wall]]
    for wall in range(count):
        walls.gap[wall] = sums[unit, chosen[wall]]
        walls.climb[wall] = 1
        if walls.gap[wall] <= 0:
            turn_round(walls, wall)
    walls.gap[count : count + LANES] = OUT_OF_REACH
    return count


@lean_kernel
def conditional_mean(precision: Doubles, weights: Singles, unit: int, centre: Singles) -> bool:
    """The centre of the unit's prior, given the other units. False if it does not feel them."""
    centre[:] = 0
    coupled = False
    for other in range(len(weights)):
        if other != unit and precision[unit, other] != 0:
            coupled = True
            pull = np.float32(-precision[unit, other] / precision[unit, unit])
            for i in range(len(centre)):
                centre[i] += pull * weights[other, i]
    return coupled


@lean_kernel
def move(
    instance: Instance, chain: Chain, unit: int, beta: float, rng: np.random.Generator
) -> None:
    """One flight of a unit. At β = ∞ the chain must be free of errors."""
    inputs, examples, patterns, parents, precision = instance
    weights, walls, fields = chain.weights, chain.walls, chain.fields
    centre, backward, end = chain.vectors
    count = raise_walls(instance, chain, unit)
    spread = 1 / math.sqrt(precision[unit, unit])
    for i in range(inputs):
        backward[i] = spread * rng.standard_normal()
    project(backward, inputs, walls.normals, count, walls.approach)

    # Detailed balance needs a time that depends neither on this unit's weights nor on the path.
    typical = min(_LONGEST_FLIGHT, BOUNCES_PER_INPUT * math.pi / 2 * inputs / max(count, 1))
    half_tangent = min(_LONGEST_FLIGHT, typical * (0.5 + rng.random()))
    barrier = 2 * beta * spread * spread
    if conditional_mean(precision, weights, unit, centre):
        project(centre, inputs, walls.normals, count, walls.offset)
        bounces = fly_about_centre(walls, count, half_tangent, barrier)
    else:
        bounces = fly_about_origin(walls, count, half_tangent, barrier)

    sine, versine = sine_and_versine(half_tangent)
    for i in range(inputs):
        start = np.float64(weights[unit, i])
        end[i] = start - (start - centre[i]) * versine - backward[i] * sine + walls.deflection[i]
    project(end, inputs, patterns, examples, fields)
    chain.tally[0] += 1
    if bounces == UNFINISHED or not _behind_its_walls(chain, count):
        chain.tally[1] += 1
        return
    chain.tally[2] += bounces
    for i in range(inputs):
        weights[unit, i] = end[i]
    set_fields(parents, chain.sums, unit, fields)


@lean_kernel
def _behind_its_walls(chain: Chain, count: int) -> bool:
    """Whether the new fields lie on the sides that the flight ended on, in spite of rounding."""
    fields, chosen, climb = chain.fields, chain.chosen, chain.walls.climb
    strays = 0
    for wall in range(count):
        strays += (fields[chosen[wall]] > 0) != (climb[wall] > 0)
    return strays == 0


@lean_kernel
def sweep(instance: Instance, chain: Chain, betas: Doubles, rng: np.random.Generator) -> None:
    """Move every unit once at each inverse temperature."""
    for beta in betas:
        for unit in range(len(chain.weights)):
            move(instance, chain, unit, beta, rng)
