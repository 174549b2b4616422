"""One branch of solutions of s_m = α F_m(s), as a curve along u = ln s_b.

Along u the load is explicit, so the turning point at the spinodal is nothing special. The curve is
solved at fixed nodes, as they are needed, and interpolated between them. Every quantity is carried
once per batch of random numbers, to first order in the batch's deviation: the mean over batches is
the estimate, and their scatter gives its error.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ucmdist.modelling.statistics import standard_error
from ucmdist.physics import portable
from ucmdist.physics.linear import solve
from ucmdist.physics.ucm.finite.averages import averages
from ucmdist.physics.ucm.finite.integrands import ENTROPY, ERROR, INFORMATION, Doubles
from ucmdist.physics.ucm.finite.sampling import BATCHES, Sampling
from ucmdist.physics.ucm.tree import Teacher

# A node's columns are the logarithms of ε_g, S, α and the s_m that are not zero.
_LOAD, _ODDS = 2, 3
_NEWTON_STEPS = 12
_NEWTON_TOLERANCE = 0.1  # The last step is taken to first order, which leaves its square.
_JACOBIAN_STEP = 0.2
_JACOBIAN_BATCHES = 2
_SIGNIFICANT = 4.0
"""An average that is not this many errors above zero is hidden by the noise."""
_SLOPE_STEP = 1e-4


class Unresolved(RuntimeError):
    """The Monte Carlo noise hides a branch. It does not exist below the load `earliest`."""

    def __init__(self, branch: int, earliest: float) -> None:
        super().__init__(f"the Monte Carlo noise hides branch {branch}; raise `draws`")
        self.branch, self.earliest = branch, earliest


@dataclass(frozen=True)
class State:
    """A solution, with one row per batch."""

    load: Doubles
    eps_g: Doubles
    label_entropy: Doubles
    odds: Doubles


def _position(node: int) -> float:
    """Nodes are 0.6 apart among the spinodals, and wider apart where the curves are straight."""
    return 2.5 + 7 * math.sinh(0.6 * node / 7)


class Branch:
    """The solutions with x_m = 0 for every m below `index`. Eigenspace `index` is not empty."""

    def __init__(self, teacher: Teacher, index: int, sampling: Sampling) -> None:
        self.teacher, self.index, self.sampling = teacher, index, sampling
        self._levels = index + np.flatnonzero(teacher.multiplicities[index:])
        self._nodes: dict[int, Doubles] = {}

    @cached_property
    def spinodal(self) -> Doubles:
        """The lowest load at which the branch exists, by batch."""
        if self.index == self.teacher.depth:
            return np.zeros(BATCHES)
        return self._state(self._curve(self._turning_point)).load

    def at_load(self, load: float | Doubles) -> State:
        """The state at a load, which may differ by batch; below the spinodal, the state there."""
        u = self.position_at(float(np.mean(load)))
        logs = self._curve(u)
        slopes = (self._curve(u + _SLOPE_STEP) - logs).mean(0) / _SLOPE_STEP
        mismatch = load / np.mean(load) - 1 - (logs[:, _LOAD] - logs[:, _LOAD].mean())
        # At the turning point the response is the square root of the mismatch, not infinite.
        stiffness = math.sqrt(slopes[_LOAD] ** 2 + 0.1 * standard_error(mismatch))
        return self._state(logs + np.outer(mismatch / stiffness, slopes))

    def at_position(self, u: float) -> State:
        return self._state(self._curve(u))

    def position_at(self, load: float) -> float:
        """The u at which the rising part of the branch has this load, or else comes nearest."""
        from scipy.optimize import brentq

        def excess(u: float) -> float:
            return self._curve(u)[:, _LOAD].mean() - math.log(load)

        if self.index == self.teacher.depth:
            node = 0
            while self._log_load(node) > math.log(load):
                node -= 1
            low = _position(node)
        else:
            node, low = self._lowest_node, self._turning_point
            if excess(low) >= 0:
                return low
        while _position(node) <= low or self._log_load(node) < math.log(load):
            node += 1
        return brentq(excess, max(low, _position(node - 1)), _position(node))

    @cached_property
    def _lowest_node(self) -> int:
        """The last node before the one of least load."""
        node = 0
        while self._log_load(node + 1) < self._log_load(node):
            node += 1
        while self._log_load(node - 1) < self._log_load(node):
            node -= 1
        return node - 1

    @cached_property
    def _turning_point(self) -> float:
        from scipy.optimize import minimize_scalar

        bounds = _position(self._lowest_node), _position(self._lowest_node + 2)
        return minimize_scalar(lambda u: self._curve(u)[:, _LOAD].mean(), bounds=bounds).x

    def _log_load(self, node: int) -> float:
        return self._node(node)[:, _LOAD].mean()

    def _curve(self, u: float) -> Doubles:
        """The cubic through the four nodes around u."""
        node = 0
        while _position(node) > u:
            node -= 1
        while _position(node + 1) <= u:
            node += 1
        if u == _position(node):
            return self._node(node)
        first = node - 1 if self.index == self.teacher.depth else max(node - 1, self._lowest_node)
        positions = {each: _position(each) for each in range(first, first + 4)}
        weights = [
            math.prod((u - other) / (own - other) for other in positions.values() if other != own)
            for own in positions.values()
        ]
        return portable.dot(weights, [self._node(each) for each in positions])

    def _state(self, logs: Doubles) -> State:
        mean = logs.mean(0)
        values = portable.exp(mean) * (1 + logs - mean)
        odds = np.zeros((BATCHES, self.teacher.depth + 1))
        odds[:, self._levels] = values[:, _ODDS:]
        return State(values[:, _LOAD], values[:, ERROR], values[:, ENTROPY], odds)

    def _node(self, node: int) -> Doubles:
        if node not in self._nodes:
            self._nodes[node] = self._solve(self._guess(node))
        return self._nodes[node]

    def _guess(self, node: int) -> Doubles:
        """ln s_m, from the nodes nearer to node 0: the order of the calls never matters."""
        u, inward = _position(node), -int(np.sign(node))
        if node == 0 or len(self._levels) == 1:
            scale = (self.teacher.eigenvalues * np.sqrt(self.teacher.block_sizes))[self._levels]
            return u + portable.log(scale / scale[0])
        near = self._node(node + inward)[:, _ODDS:].mean(0)
        slope = np.ones_like(near)
        if abs(node) > 1:
            far = self._node(node + 2 * inward)[:, _ODDS:].mean(0)
            slope = (near - far) / (near[0] - far[0])
        return near + slope * (u - near[0])

    def _solve(self, log_odds: Doubles) -> Doubles:
        """Newton's method for s_m / F_m = s_b / F_b at a fixed s_b, with a rough Jacobian."""
        own, others = INFORMATION, slice(INFORMATION + 1, None)
        for _ in range(_NEWTON_STEPS):
            found = self._averages(log_odds)
            mean, error = found.mean(0), standard_error(found)
            # F_b / x_b grows with x_b, which bounds the load at every smaller x_b.
            earliest = 1 / (1 + math.exp(-log_odds[0])) / (abs(mean[own]) + 3 * error[own])
            if not np.all(mean > _SIGNIFICANT * error):
                break
            logs = portable.log(mean) + found / mean - 1
            slopes = self._derivatives(log_odds, found[:_JACOBIAN_BATCHES]) / mean
            residuals = logs[:, others] - logs[:, [own]] - (log_odds[1:] - log_odds[0])
            jacobian = np.eye(len(slopes)) - (slopes[:, others] - slopes[:, [own]])
            steps = np.array(residuals, order="C")
            for of_batch in steps:
                solve(jacobian.T.copy(), of_batch)
            longest = abs(steps.mean(0)).max(initial=0)
            if longest < _NEWTON_TOLERANCE:
                logs += portable.dot(steps, slopes)
                log_load = log_odds[0] - logs[:, [own]]
                solved = log_odds + np.pad(steps, [(0, 0), (1, 0)])
                return np.hstack([logs[:, :own], log_load, solved])
            log_odds = log_odds + np.pad(steps.mean(0), (1, 0)) / max(1, longest)
        raise Unresolved(self.index, earliest)

    def _derivatives(self, log_odds: Doubles, found: Doubles) -> Doubles:
        """How the averages change with each ln s_m but the first."""
        shifted = log_odds + _JACOBIAN_STEP * np.eye(len(log_odds))[1:]
        changes = [(self._averages(each, len(found)) - found).mean(0) for each in shifted]
        return np.reshape(changes, (len(shifted), found.shape[1])) / _JACOBIAN_STEP

    def _averages(self, log_odds: Doubles, count: int = BATCHES) -> Doubles:
        odds = np.zeros(self.teacher.depth + 1)
        odds[self._levels] = portable.exp(log_odds)
        columns = [ERROR, ENTROPY, *(INFORMATION + self._levels)]
        return averages(self.teacher, odds, self.sampling, count)[:, columns]
