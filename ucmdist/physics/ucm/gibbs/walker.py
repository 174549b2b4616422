"""Drive chains: cold, along an annealing schedule, or with snapshots."""

import math
from dataclasses import dataclass

import numpy as np

from ucmdist.physics.ucm.gibbs.chain import Chain, sweep
from ucmdist.physics.ucm.gibbs.instance import Doubles, Instance
from ucmdist.physics.ucm.gibbs.measure import BATCHES
from ucmdist.physics.ucm.gibbs.network import count_errors
from ucmdist.physics.ucm.gibbs.patterns import Singles

_COLDEST = 12.0
_SWEEPS_AT_ONCE = 16


def annealing_schedule(sweeps: int) -> Doubles:
    """β from 1.5 to 4 over two thirds of the sweeps, and then on to 12."""
    return np.interp(np.arange(sweeps), [0, 2 * sweeps / 3, sweeps], [1.5, 4, _COLDEST])


def snapshots_per_half(sweeps: int, weights: int) -> int:
    """One every four sweeps at most. Small students fluctuate more, and get more."""
    return BATCHES * max(2, min(sweeps // 8, max(32, 2**16 // weights)) // BATCHES)


@dataclass
class Walker:
    """A chain with its random stream, and the number of sweeps that it has made."""

    instance: Instance
    chain: Chain
    rng: np.random.Generator
    sweeps: int = 0

    @property
    def errors(self) -> int:
        return count_errors(self.chain.sums, self.instance.examples)

    def follow(self, betas: Doubles) -> None:
        # In short calls, so that an interrupt is heard.
        for start in range(0, len(betas), _SWEEPS_AT_ONCE):
            sweep(self.instance, self.chain, betas[start : start + _SWEEPS_AT_ONCE], self.rng)
        self.sweeps += len(betas)

    def run_cold(self, sweeps: int) -> None:
        """At β = ∞ from the moment that the last error has gone."""
        while sweeps and self.errors:
            self.follow(np.full(1, _COLDEST))
            sweeps -= 1
        self.follow(np.full(sweeps, math.inf))

    def anneal(self, sweeps: int) -> None:
        """The last quarter is cold, for the chain to settle."""
        self.follow(annealing_schedule(sweeps - sweeps // 4))
        self.run_cold(sweeps // 4)


def record(walkers: list[Walker], sweeps: int) -> tuple[Singles, float]:
    """Evenly spaced weights as [half, snapshot, chain], and the mean training error meanwhile."""
    instance, shape = walkers[0].instance, walkers[0].chain.weights.shape
    count = 2 * snapshots_per_half(sweeps, shape[0] * instance.inputs)
    path, errors = np.empty((count, len(walkers), *shape), np.float32), 0
    for snapshot, wait in enumerate(np.diff(np.arange(count + 1) * sweeps // count).tolist()):
        for place, walker in enumerate(walkers):
            walker.run_cold(wait)
            path[snapshot, place] = walker.chain.weights
            errors += walker.errors
    train_error = errors / (count * len(walkers) * max(1, instance.examples))
    return path.reshape(2, -1, *path.shape[1:]), train_error
