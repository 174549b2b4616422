"""How far a store has come, and why points have no result."""

from dataclasses import dataclass, field

import numpy as np

from ucmdist.modelling import Cause, Status, Value
from ucmdist.store.store import CAUSE, Damaged, Store, has_cause
from ucmdist.sweep.values import shown

_EXAMPLES = 3


@dataclass
class Group:
    """The points that share a cause, with the parameters of the first few."""

    cause: Cause
    status: Status
    count: int = 0
    examples: list[dict[str, Value]] = field(default_factory=list)


@dataclass
class Summary:
    counts: dict[str, int]
    groups: list[Group]
    damaged: list[str]

    @property
    def failures(self) -> list[Group]:
        return [group for group in self.groups if group.status == Status.FAILED]


def point_text(point: dict[str, Value]) -> str:
    return ", ".join(f"{name} = {shown(value)}" for name, value in point.items())


def summarise(store: Store) -> Summary:
    """Reads statuses and causes only. The points of an unreadable chunk count as pending."""
    counts = np.zeros(len(Status), np.int64)
    groups: dict[int, Group] = {}
    damaged = [str(store.chunk_file(name)) for name in store.damaged_coordinates]
    for chunk in store.chunking:
        try:
            status = store.read_chunk("status", chunk)
            store.check_present(chunk, status)
            rows = np.flatnonzero(has_cause(status))
            causes = store.read_chunk(CAUSE, chunk)[rows] if rows.size else rows
        except Damaged as error:
            damaged.append(str(error.file))
            counts[Status.PENDING] += chunk.size
            continue
        counts += np.bincount(status, minlength=len(Status))
        for number in np.unique(causes).tolist():
            if number >= len(store.causes):  # A running driver has added it since we looked.
                store = Store(store.path)
            members = rows[causes == number]
            group = groups.setdefault(
                number, Group(store.causes[number], Status(status[members[0]]))
            )
            group.count += len(members)
            wanted = members[: _EXAMPLES - len(group.examples)]
            group.examples += [store.grid.point(chunk.start + row) for row in wanted]
    named = {status.name.lower(): int(counts[status]) for status in Status}
    total = store.grid.size - named["unrequested"]
    ordered = sorted(groups.values(), key=lambda group: (group.status, -group.count))
    return Summary({"total": total, **named}, ordered, damaged)
