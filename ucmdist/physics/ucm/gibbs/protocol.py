"""Burn two chains in until the diagnostics agree, and only then measure them."""

import math
from dataclasses import dataclass
from itertools import count

import numpy as np

from ucmdist.physics.steps import steps
from ucmdist.physics.ucm.gibbs import equilibrium
from ucmdist.physics.ucm.gibbs.chain import Chain
from ucmdist.physics.ucm.gibbs.equilibrium import LARGEST_R_Q_GAP, Mixing, consult_theory
from ucmdist.physics.ucm.gibbs.instance import draw_instance, draw_weights
from ucmdist.physics.ucm.gibbs.measure import Stretch, measure
from ucmdist.physics.ucm.gibbs.resources import seconds_per_sweep
from ucmdist.physics.ucm.gibbs.walker import Walker, record
from ucmdist.physics.ucm.tree import Teacher

SHORTEST_STRETCH = 256


@dataclass(frozen=True)
class Observation:
    """One stretch of both chains, and what the diagnostics say of it."""

    stretch: Stretch
    train_error: float
    mixing: Mixing
    r_q_gap: float
    on_stable_branch: bool
    plausible: bool
    """Whether it has no training error, is on the stable branch and, if matched, has r ≈ q."""


@dataclass(frozen=True)
class Verdict:
    """`trial` is the last stretch of the burn-in, and `measured` is the one to report."""

    trial: Observation
    measured: Observation

    @property
    def equilibrated(self) -> bool:
        return self.trial.mixing.good and self.trial.plausible and self.measured.plausible


def longest_stretch(width: int, inputs: int, examples: int) -> int:
    """Small students linger in metastable states and then leave, and their sweeps cost little."""
    return min(2**17, max(2**14, 2**29 // (width * inputs * max(1, examples))))


class Experiment:
    """Two students of one teacher. The instance comes from `disorder`, and all else from `rng`."""

    def __init__(
        self,
        teacher: Teacher,
        inputs: int,
        examples: int,
        student: str,
        start: str,
        disorder: np.random.Generator,
        rng: np.random.Generator,
    ) -> None:
        self.teacher, self.rng = teacher, rng
        self.matched, self.annealed = student == "matched", start == "annealed"
        self.theory = consult_theory(teacher, examples / inputs, student)
        prior = teacher if self.matched else Teacher(teacher.branching, [0] * teacher.depth)
        self.target = draw_weights(disorder, teacher, inputs, exact=True)
        self.instance = draw_instance(disorder, self.target, inputs, examples, prior)
        starts = [
            draw_weights(rng, prior, inputs, exact=False) if self.annealed else self.target
            for _ in range(2)
        ]
        seconds = seconds_per_sweep(teacher, inputs, examples, coupled=self.matched)
        chains = [Chain.at(self.instance, at) for at in starts]
        self.walkers = [Walker(self.instance, chain, rng, seconds) for chain in chains]

    def run_for(self, sweeps: int) -> Verdict:
        """A third each to settle, to try the diagnostics and to measure."""
        third = sweeps // 3
        self._settle(third)
        return Verdict(self._observe(third), self._observe(sweeps - 2 * third))

    def run_until_equilibrated(self) -> Verdict:
        """Double the trial stretch until it passes, or the cap is reached.

        The result comes from a fresh stretch: those that pass are the ones without a rare
        excursion, and their ε_g is too low.
        """
        cap = longest_stretch(self.teacher.width, self.instance.inputs, self.instance.examples)
        for length in steps(SHORTEST_STRETCH * 2**doublings for doublings in count()):
            if self.annealed or length == SHORTEST_STRETCH:
                self._settle(length)
            trial = self._observe(length)
            verdict = Verdict(trial, trial)
            if verdict.equilibrated:
                verdict = Verdict(trial, self._observe(length))
            # Where the theory is in doubt, no length of run could change the verdict.
            undecidable = math.isnan(self.theory.branch) and trial.mixing.good
            if verdict.equilibrated or undecidable or 2 * length > cap:
                break
        return verdict

    def _settle(self, sweeps: int) -> None:
        for walker in self.walkers:
            (walker.anneal if self.annealed else walker.run_cold)(sweeps)

    def _observe(self, sweeps: int) -> Observation:
        teacher = self.teacher
        path, train_error = record(self.walkers, sweeps)
        stretch = measure(teacher, self.target, self.instance, path, self.rng)
        gap = equilibrium.r_q_gap(stretch)
        stable = equilibrium.on_stable_branch(stretch, teacher, self.instance.inputs, self.theory)
        plausible = train_error == 0 and stable and (not self.matched or abs(gap) < LARGEST_R_Q_GAP)
        mixing = equilibrium.mixing(stretch, teacher)
        return Observation(stretch, train_error, mixing, gap, stable, plausible)
