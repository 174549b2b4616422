"""The lengths of the stretches that a run may make."""

from typing import NamedTuple

SHORTEST_STRETCH = 256


class Attempt(NamedTuple):
    """Sweeps to settle, to try the diagnostics on, and to measure if they pass."""

    settle: int
    trial: int
    measured: int


def in_thirds(sweeps: int) -> list[Attempt]:
    third = sweeps // 3
    return [Attempt(third, third, sweeps - 2 * third)]


def doubling(longest: float, *, anew: bool = False) -> list[Attempt]:
    """Each trial settles the chains for the next, unless they are annealed `anew` for it."""
    attempts: list[Attempt] = []
    while (length := SHORTEST_STRETCH << len(attempts)) <= longest:
        attempts.append(Attempt(length if anew or not attempts else 0, length, length))
    return attempts


def within(sweeps: float) -> list[Attempt]:
    """The doublings that fit. The last trial is a third: as much comes before it, and after."""
    return doubling(sweeps / 3)


def longest_stretch(width: int, inputs: int, examples: int) -> int:
    """Of plain chains. Small students linger in metastable states, and their sweeps cost little."""
    return min(2**17, max(2**14, 2**29 // (width * inputs * max(1, examples))))
