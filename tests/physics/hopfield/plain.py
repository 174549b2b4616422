"""The Hopfield algorithms as one would write them first, drawing the same random numbers."""

import csv
from pathlib import Path

import numpy as np


def table(name):
    with (Path(__file__).parents[2] / "reference" / f"hopfield_{name}.csv").open() as file:
        return list(csv.DictReader(file))


def random_patterns(P, N, seed=0):
    return np.random.default_rng(seed).choice(np.array([-1, 1], np.int8), (P, N))


def outer(state):
    return np.outer(state, state).astype(np.int64) - np.eye(len(state), dtype=np.int64)


def hebb(patterns):
    wide = patterns.astype(np.int64)
    return wide.T @ wide - len(wide) * np.eye(wide.shape[1], dtype=np.int64)


def stabilities(couplings, patterns):
    lengths = np.sqrt((couplings.astype(float) ** 2).sum(1))
    return patterns * (patterns @ couplings) / np.where(lengths > 0, lengths, 1)


def random_state(N, rng):
    words = [int(rng.random() * 2**32) for _ in range(0, N, 32)]
    return np.array([-1 if words[i // 32] >> i % 32 & 1 else 1 for i in range(N)])


def relax(couplings, state, rng):
    state = state.astype(np.int64)
    while (unstable := np.flatnonzero(state * (couplings @ state) < 0)).size:
        state[unstable[int(rng.random() * 2**47) * unstable.size >> 47]] *= -1
    return state


def heat_bath_sweep(couplings, state, T, rng):
    for _ in state:
        site = int(rng.random() * len(state))
        cost = 2 * state[site] * (couplings[site] @ state)
        if rng.random() < 1 / (1 + np.exp(cost / T)):
            state[site] *= -1


def unlearn(patterns, a, b, dreams, rng):
    """The couplings after 0, 1, … dreams at ε = a/b."""
    couplings = b * hebb(patterns)
    yield couplings
    for _ in range(dreams):
        dream = relax(couplings, random_state(len(couplings), rng), rng)
        couplings = couplings - a * outer(dream)
        yield couplings


def perceptron(patterns, kappa, weight, max_steps):
    """N × J after each step at λ = weight / N."""
    signs = patterns.astype(float)
    history = [hebb(patterns).astype(float)]
    while len(history) <= max_steps:
        couplings = history[-1]
        lengths = np.sqrt((couplings**2).sum(1))
        errors = signs * (signs @ couplings) < kappa * np.where(lengths > 0, lengths, 1)
        if not errors.any():
            break
        half = (errors * signs).T @ signs
        np.fill_diagonal(half, 0)
        history.append(couplings + weight * (half + half.T))
    return history
