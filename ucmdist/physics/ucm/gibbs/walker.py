"""Drive chains: cold, along an annealing schedule, or with snapshots."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from ucmdist.physics.steps import once, steps
from ucmdist.physics.ucm.gibbs.chain import Chain, move, sweep
from ucmdist.physics.ucm.gibbs.instance import Doubles, Instance
from ucmdist.physics.ucm.gibbs.measure import BATCHES
from ucmdist.physics.ucm.gibbs.network import count_errors
from ucmdist.physics.ucm.gibbs.patterns import Singles

_COLDEST = 12.0
# Calls of the kernels are short, so that an interrupt is heard and a checkpoint can be written.
_SWEEPS_AT_ONCE, _SECONDS_AT_ONCE = 16, 0.5


def annealing_schedule(sweeps: int) -> Doubles:
    """β from 1.5 to 4 over two thirds of the sweeps, and then on to 12."""
    return np.interp(np.arange(sweeps), [0, 2 * sweeps / 3, sweeps], [1.5, 4, _COLDEST])


def snapshots_per_half(sweeps: int, weights: int) -> int:
    """One every four sweeps at most. Small students fluctuate more, and get more."""
    return BATCHES * max(2, min(sweeps // 8, max(32, 2**16 // weights)) // BATCHES)


@dataclass
class Walker:
    """A chain with its random stream."""

    instance: Instance
    chain: Chain
    rng: np.random.Generator
    sweep_seconds: float
    """An estimate, which must be the same in every attempt at the point."""

    @property
    def sweeps(self) -> int:
        return int(self.chain.tally[0]) // len(self.chain.weights)

    def errors(self) -> int:
        return count_errors(self.chain.sums, self.instance.examples)

    def state(self) -> list[np.ndarray]:
        return [self.chain.weights, self.chain.sums, self.chain.tally]

    def restore(self, state: list[np.ndarray]) -> None:
        for array, saved in zip(self.state(), state, strict=True):
            array[:] = saved

    def follow(self, betas: Doubles) -> None:
        if at_once := min(_SWEEPS_AT_ONCE, int(_SECONDS_AT_ONCE / self.sweep_seconds)):
            for start in steps(range(0, len(betas), at_once)):
                sweep(self.instance, self.chain, betas[start : start + at_once], self.rng)
        else:
            for beta, unit in steps(product(betas, range(len(self.chain.weights)))):
                move(self.instance, self.chain, unit, beta, self.rng)

    def run_cold(self, sweeps: int) -> None:
        """At β = ∞ from the moment that the last error has gone."""
        for done in steps(range(sweeps)):
            if not once(self.errors):
                self.follow(np.full(sweeps - done, math.inf))
                return
            self.follow(np.full(1, _COLDEST))

    def anneal(self, sweeps: int) -> None:
        """The last quarter is cold, for the chain to settle."""
        self.follow(annealing_schedule(sweeps - sweeps // 4))
        self.run_cold(sweeps // 4)


def record(walkers: list[Walker], sweeps: int) -> tuple[Singles, float]:
    """Evenly spaced weights as [half, snapshot, chain], and the mean training error meanwhile."""
    instance, shape = walkers[0].instance, walkers[0].chain.weights.shape
    count = 2 * snapshots_per_half(sweeps, shape[0] * instance.inputs)
    path = np.zeros((count, len(walkers), *shape), np.float32)
    errors = np.zeros(path.shape[:2], np.int64)
    waits = np.diff(np.arange(count + 1) * sweeps // count).tolist()
    for snapshot, place in steps(product(range(count), range(len(walkers))), path, errors):
        walker = walkers[place]
        walker.run_cold(waits[snapshot])
        path[snapshot, place], errors[snapshot, place] = walker.chain.weights, walker.errors()
    train_error = int(errors.sum()) / (errors.size * max(1, instance.examples))
    return path.reshape(2, -1, *path.shape[1:]), train_error
