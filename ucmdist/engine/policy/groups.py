"""The waiting points of a model with a set-up.

A *set-up* is costly work, such as building a matrix, whose outcome several points share. Those
points form a *group*. A slot *holds* the groups whose set-up it has done or is doing, and gets
their further points, so that a set-up is seldom done twice.
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from itertools import count

from ucmdist.engine.policy.blocks import Block, joined
from ucmdist.engine.policy.pace import Limits, Pace

Slot = tuple[str, int]
"""A worker's id, and the number of one of its slots."""
_REMEMBERED = 256
"""A slot holds at most this many groups: those that it has worked on last."""
_REPEATED_SHARE = 0.25
"""Set-ups that are repeated to spread a group over slots may add this share to a run's work."""


class Groups:
    """Keeps the waiting points of each group, and which slots hold it.

    Attributes:
        waiting: The waiting points, by the number of their group.
        setup_cost: The cost of all set-ups that are known so far, done or not.
        repeated: The part of that cost which comes from spreading groups over several slots.
    """

    def __init__(self) -> None:
        self.waiting: dict[int, Block] = {}
        self.setup_cost = self.repeated = 0.0
        self._holders: dict[int, set[Slot]] = {}
        self._held: dict[Slot, dict[int, None]] = {}
        self._unheld: list[tuple[float, int, int]] = []
        """A heap with the costliest group first. It may name some that are no longer unheld."""
        self._order = count()

    def add(self, block: Block, is_new: bool) -> None:
        """Add the points of a block to their groups.

        `is_new` is False for points that come back from a task. They go in front, and their set-up
        is not counted again.
        """
        for group, part in block.by_group():
            if before := self.waiting.get(group):
                self.waiting[group] = joined([before, part] if is_new else [part, before])
                continue
            self.waiting[group] = part
            if group not in self._holders:
                self.setup_cost += is_new * part.setup_cost
                self._queue_unheld(group)

    def remove(self, unwanted: Block) -> Iterator[Block]:
        """Remove those of the points that wait here, and yield them."""
        for group, _ in unwanted.by_group():
            block = self.waiting.get(group)
            if block and (shared := block.shared_with(unwanted)) is not None:
                self._set_waiting(group, block[~shared])
                yield block[shared]

    def own(self, slot: Slot) -> list[int]:
        """The groups that a slot holds and that have waiting points, with its latest first."""
        held = self._held.get(slot, {})
        wanted = held.keys() & self.waiting.keys()
        return [group for group in reversed(held) if group in wanted] if wanted else []

    def costliest_unheld(self) -> float:
        """The `rank` of the costliest waiting group that no slot holds; −inf if there is none."""
        while self._unheld:
            if (group := self._unheld[0][2]) in self.waiting and group not in self._holders:
                return -self._unheld[0][0]
            heapq.heappop(self._unheld)
        return -math.inf

    def unheld(self) -> Iterator[int]:
        """Yield the waiting groups that no slot holds, the costliest first.

        The caller must take each group before it asks for the next, or it gets the same one again.
        """
        while self.costliest_unheld() > -math.inf:
            yield self._unheld[0][2]

    def take(
        self, slot: Slot, groups: Iterable[int], pace: Pace, limits: Limits
    ) -> tuple[Block, dict[int, float]] | None:
        """Take points of these groups, in their order, for one task of a slot.

        The slot then holds each group of which it has got points. Returns the points and the cost
        of each set-up that the task will do, or None if nothing fits the `limits`.
        """
        seconds, most, longest = limits
        parts, setups = list[Block](), dict[int, float]()
        for group in groups:
            block, is_held = self.waiting[group], slot in self._holders.get(group, ())
            setup = 0.0 if is_held else block.setup_cost
            if pace.seconds(block.costs[0], setup) > (seconds if parts else longest):
                break
            fitting = pace.count(block, seconds - pace.seconds(0, setup), most)
            if parts and fitting < len(block):  # Its rest would need a task of its own.
                break
            parts.append(block[:fitting])
            self._set_waiting(group, block[fitting:])
            if not is_held:
                setups[group] = setup
                if group in self._holders:
                    self.setup_cost, self.repeated = self.setup_cost + setup, self.repeated + setup
            self._hold(slot, group)
            seconds, most = seconds - pace.seconds(parts[-1].cost, setup), most - len(parts[-1])
            if group in self.waiting or not most or len(parts) == _REMEMBERED:
                break
        return (joined(parts), setups) if parts else None

    def worth_joining(
        self, busy: dict[Slot, float], starting: dict[Slot, Iterable[int]], pace: Pace, cost: float
    ) -> int | None:
        """Choose the group that an idle slot should help with, although it must repeat the set-up.

        That is the held group that would end last. Returns None if help would not end the run
        sooner.

        Args:
            busy: For each busy slot, the seconds until its task is expected to end.
            starting: For each busy slot, the groups whose set-up is part of that task.
            pace: The measured speed of points and set-ups.
            cost: The cost of all the run's points.
        """
        holders = {group: self._holders[group] for group in self.waiting.keys() & self._holders}
        queued: dict[Slot, float] = {}
        for group, slots in holders.items():
            for slot in slots:
                share = pace.expected(self.waiting[group].cost) / len(slots)
                queued[slot] = queued.get(slot, 0.0) + share
        # The run cannot end before its longest task does, however the rest is shared.
        latest, chosen = max(busy.values(), default=0.0), None
        allowed = _REPEATED_SHARE * pace.expected(cost, self.setup_cost - self.repeated)
        for group, slots in holders.items():
            block = self.waiting[group]
            setup = pace.expected(0, block.setup_cost)
            # If a holder is slow in this very set-up, a further slot would be no quicker.
            end = sum(
                queued[slot]
                + min(busy.get(slot, 0.0), setup if group in starting.get(slot, ()) else math.inf)
                for slot in slots
            ) / len(slots)
            pays = end > 2 * setup + pace.expected(block.costs[0])
            if pays and end >= latest and pace.expected(0, self.repeated) + setup <= allowed:
                latest, chosen = end, group
        return chosen

    def slots_wanted(self, pace: Pace, most: int) -> int:
        """How many further slots could get points. The count stops once it has reached `most`."""
        wanted = 0
        for group, block in self.waiting.items():
            work, setup = pace.expected(block.cost), pace.expected(0, block.setup_cost)
            # With fewer slots than this, sharing the group stays within what may be repeated.
            useful = min(len(block), 1 + int(_REPEATED_SHARE * work / setup))
            if (wanted := wanted + max(0, useful - len(self._holders.get(group, ())))) >= most:
                break
        return wanted

    def release(self, slot: Slot, groups: Iterable[int] | None = None) -> None:
        """Let a slot give up these groups, or all of its groups, so that others may begin them."""
        held = self._held.get(slot, {})
        for group in [each for each in (held if groups is None else groups) if each in held]:
            del held[group]
            self._holders[group].remove(slot)
            if not self._holders[group]:
                del self._holders[group]
                if group in self.waiting:
                    self._queue_unheld(group)
        if not held:
            self._held.pop(slot, None)

    def release_worker(self, worker: str) -> None:
        for slot in [slot for slot in self._held if slot[0] == worker]:
            self.release(slot)

    def holding_slots(self) -> set[Slot]:
        """The slots that hold a group with waiting points."""
        groups = self.waiting.keys() & self._holders.keys()
        return {slot for group in groups for slot in self._holders[group]}

    def _hold(self, slot: Slot, group: int) -> None:
        held = self._held.setdefault(slot, {})
        held.pop(group, None)
        held[group] = None
        self._holders.setdefault(group, set()).add(slot)
        if len(held) > _REMEMBERED:
            self.release(slot, [next(iter(held))])

    def _queue_unheld(self, group: int) -> None:
        block = self.waiting[group]
        heapq.heappush(
            self._unheld, (-rank(block.cost + block.setup_cost), next(self._order), group)
        )

    def _set_waiting(self, group: int, rest: Block) -> None:
        if len(rest):
            self.waiting[group] = rest
        else:
            del self.waiting[group]


def rank(cost: float) -> float:
    """The nearest power of two of a cost, as its exponent.

    Costs of one rank count as equal, so that neighbouring points stay together.
    """
    return float(round(math.log2(cost)))
