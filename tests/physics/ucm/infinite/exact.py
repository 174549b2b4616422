"""The equations of docs/ucm-theory.md as they stand, in 50-digit arithmetic.

Nothing is shared with the solvers. Only f is coded, and its derivatives are finite differences.
"""

from functools import cache
from itertools import accumulate

import mpmath

mp = mpmath.mp.clone()
mp.dps = 50
C = 2 / mp.pi
H = mp.mpf("1e-12")


def energy(a, b):
    """2 ∫Dz H(bz) ln H(az), by the trapezoid rule over ±z."""
    step = 0.3 / mp.sqrt(1 + max(a, b) ** 2)
    total = 0
    for node in range(int(11 / mp.sqrt(1 + min(a, b) ** 2) / step)):
        z = (node + 0.5) * step
        student = mp.ncdf(-a * z)
        teacher = student if a == b else mp.ncdf(-b * z)
        total += mp.npdf(z) * (teacher * mp.log(student) + (1 - teacher) * mp.log1p(-student))
    return 2 * step * total


def slope(function, at):
    return (function(at + H) - function(at - H)) / (2 * H)


def root(function, guess):
    """By the secant method."""
    old, new = mp.mpf(guess), mp.mpf(guess) * (1 + mp.mpf("1e-4"))
    at_old = function(old)
    for _ in range(40):
        at_new = function(new)
        old, at_old, new = new, at_new, new - at_new * (new - old) / (at_new - at_old)
        if abs(new / old - 1) < 1e-13:
            return new
    raise ArithmeticError("no root")


class Teacher:
    def __init__(self, zeta, level):
        self.zeta, self.level = [mp.mpf(each) for each in (1, *zeta)], level
        self.sums = list(accumulate(self.zeta))
        self.rho = list(accumulate(C**j * each for j, each in enumerate(self.zeta)))


class Matched(Teacher):
    """Functions of x = −ln(1 − q/Z)."""

    def __init__(self, zeta, level):
        super().__init__(zeta, level)
        self.energy = cache(lambda x: energy(*[mp.sqrt(mp.cos(self.theta(x)) / self.u(x))] * 2))

    def u(self, x):
        level, rho = self.level, self.rho
        gap = self.sums[level] * mp.exp(-x)
        lower = sum((C**j - C**level) * self.zeta[j] for j in range(level))
        u = (lower + C**level * gap) / rho[level]
        for m in range(level + 1, len(rho)):
            u = rho[m - 1] * C * 2 * mp.asin(mp.sqrt(u / 2)) - (m == level + 1) * C**m * gap
            u /= rho[m]
        return u

    def theta(self, x):
        return 2 * mp.asin(mp.sqrt(self.u(x) / 2))

    def q(self, x):
        return -self.sums[self.level] * mp.expm1(-x)

    def load(self, x):
        return -mp.expm1(-x) / (2 * slope(self.energy, x))

    def free_energy(self, x, load):
        return (x + mp.expm1(-x)) / 2 - load * self.energy(x)

    def critical(self, x_s, x_c):
        """From rough guesses."""
        x_s = root(lambda x: slope(self.load, x), x_s)
        x_c = root(lambda x: self.free_energy(x, 0) / self.load(x) - self.gain(x), x_c)
        return {
            "alpha_hat_s": self.load(x_s),
            "alpha_hat_c": self.load(x_c),
            "q_s": self.q(x_s),
            "q_c": self.q(x_c),
            "eps_plateau": self.theta(0) / mp.pi,
            "eps_c": self.theta(x_c) / mp.pi,
            "eps_inf": self.theta(mp.inf) / mp.pi,
        }

    def gain(self, x):
        return self.energy(x) - self.energy(0)

    def state(self, load, x):
        """From a rough guess."""
        x = root(lambda x: mp.log(self.load(x) / load), x)
        f = self.free_energy(x, load)
        return {"eps_g": self.theta(x) / mp.pi, "q": self.q(x), "free_energy": f}


class Free(Teacher):
    """Functions of (q, r, T_ℓ, …, T_L), at a level above 0."""

    def overlaps(self, q, r, *own):
        gamma, big_q, big_c, last = mp.mpf(1), 0, 0, (1, 0, 0)
        for m, t in enumerate(own, self.level):
            sums = (t, q, r) if m == self.level else (t, t, mp.sqrt(t * self.sums[m]))
            by_t, by_s, by_r = (C**m * (new - old) for new, old in zip(sums, last, strict=True))
            big_q = (gamma * C * mp.asin(big_q) + by_s) / (gamma + by_t)
            big_c = mp.sqrt(gamma * self.rho[m - 1]) * C * mp.asin(big_c) + by_r
            gamma, last = gamma + by_t, sums
            big_c /= mp.sqrt(gamma * self.rho[m])
        return big_q, big_c

    def free_energy(self, load, q, r, t, *upper):
        big_q, big_c = self.overlaps(q, r, t, *upper)
        w = energy(mp.sqrt(big_q / (1 - big_q)), big_c / mp.sqrt(big_q - big_c**2))
        entropy = mp.log(t - q) + (q - r**2 / self.sums[self.level]) / (t - q) - (t - 1)
        return -load * w - entropy / 2

    def state(self, load, guess):
        """The stationary point next to a guess, by Newton's method in the logarithms."""
        size, h = len(guess), mp.mpf("1e-17")
        logs, unit = mp.matrix([mp.log(each) for each in guess]), mp.eye(len(guess))

        def f(shift):
            return self.free_energy(load, *(logs + h * shift).apply(mp.exp))

        for _ in range(12):
            centre, hessian = f(0 * logs), mp.zeros(size)
            up, down = ([f(sign * unit[:, i]) for i in range(size)] for sign in (1, -1))
            for i in range(size):
                hessian[i, i] = up[i] - 2 * centre + down[i]
                for j in range(i):
                    corner = f(unit[:, i] + unit[:, j])
                    hessian[i, j] = hessian[j, i] = corner - up[i] - up[j] + centre
            step = mp.lu_solve(hessian, (mp.matrix(up) - mp.matrix(down)) * h / 2)
            logs -= step
            if mp.norm(step) < 1e-11:
                q, r, t, *upper = logs.apply(mp.exp)
                error = mp.acos(self.overlaps(q, r, t, *upper)[1]) / mp.pi
                return {"eps_g": error, "q": q, "r": r, "t": t - 1, "free_energy": f(0 * logs)}
        raise ArithmeticError("no stationary point")
