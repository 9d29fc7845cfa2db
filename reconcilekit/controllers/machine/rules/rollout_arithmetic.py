"""How many Machines each MachineSet should want next. Numbers in, numbers out.

Old sets are given oldest first. Each plan returns the new set's count, and the old sets' in the same order.
"""

from collections.abc import Sequence
from typing import NamedTuple


class Limits(NamedTuple):
    replicas: int
    surge: int
    unavailable: int

    @property
    def most(self) -> int:
        """No creation takes the Machines above this."""
        return self.replicas + self.surge if self.replicas else 0

    @property
    def fewest_available(self) -> int:
        """No deletion takes the available Machines below this."""
        return self.replicas - self.unavailable


class Size(NamedTuple):
    """One MachineSet. `actual` includes deleting Machines; `former_total` is `Limits.most` when it was last scaled."""

    wanted: int = 0
    actual: int = 0
    available: int = 0
    former_total: int = 0

    @property
    def leaving(self) -> int:
        return max(self.actual - self.wanted, 0)

    @property
    def sure_to_stay_available(self) -> int:
        """The set chooses which Machines go, so each might be an available one."""
        return max(self.available - self.leaving, 0)

    def lowered(self, by: int) -> "Size":
        return self._replace(wanted=self.wanted - by)


def grown(limits: Limits, wanted: int, sizes: Sequence[Size]) -> int:
    """The new set's next count, given its present one and all sets."""
    room = limits.most - sum(max(size.wanted, size.actual) for size in sizes)
    return min(wanted + max(room, 0), limits.replicas)


def rolling_update(limits: Limits, new: Size, old: Sequence[Size]) -> tuple[int, list[int]]:
    after, lowered = new._replace(wanted=grown(limits, new.wanted, [new, *old])), list(old)
    budget = (
        sum(size.wanted - size.leaving for size in (after, *old))
        - limits.fewest_available
        - max(after.wanted - after.available, 0)
    )
    spare = max(sum(size.sure_to_stay_available for size in (after, *old)) - limits.fewest_available, 0)
    for only_unavailable in (True, False):
        for index, size in enumerate(lowered):
            cut = max(min(budget, size.wanted - (size.available if only_unavailable else 0)), 0)
            if size.sure_to_stay_available > spare:
                cut = min(cut, spare + max(size.wanted - size.actual, 0))
            lowered[index] = size.lowered(cut)
            budget -= cut
            spare -= size.sure_to_stay_available - lowered[index].sure_to_stay_available

    # An unavailable old Machine can use up all the slack for good. Its set deletes it first, which costs nothing.
    is_removing = any(size.leaving and size.available < size.actual for size in old)
    if (after, lowered) == (new, list(old)) and new.wanted == new.actual == new.available and not is_removing:
        for index, size in enumerate(old):
            if size.available < size.wanted:
                lowered[index] = size.lowered(1)
                break
    return after.wanted, [size.wanted for size in lowered]


def on_delete(limits: Limits, new: Size, old: Sequence[Size]) -> tuple[int, list[int]]:
    shrunk = [size._replace(wanted=min(size.wanted, size.actual)) for size in old]
    # Counted before the old sets shrink: one that has yet to be told may still create what it wants.
    wanted = grown(limits, new.wanted, [new, *old])
    excess, counts = max(wanted + sum(size.wanted for size in shrunk) - limits.replicas, 0), []
    for size in shrunk:
        cut = min(excess, size.wanted)
        counts.append(size.wanted - cut)
        excess -= cut
    return wanted, counts


def without_new_set(limits: Limits, old: Sequence[Size]) -> list[int]:
    """While no new set can be made, the old ones only shrink to a lowered count. The unavailable go first."""
    counts = [size.wanted for size in old]
    # A rollout that was cut short keeps its surge.
    excess = sum(counts) - (limits.most if sum(map(bool, counts)) > 1 else limits.replicas)
    for only_unavailable in (True, False):
        for index, size in enumerate(old):
            cut = max(min(excess, counts[index] - (size.available if only_unavailable else 0)), 0)
            counts[index] -= cut
            excess -= cut
    return counts


def share(size: Size, total: int, present_total: int, to_add: int, added: int) -> int:
    """The change that keeps a set's proportion when all are to have `total`, within what is left to hand out."""
    former = size.former_total or present_total
    if not size.wanted or not former or to_add == added:
        return 0
    change = (2 * size.wanted * total + former) // (2 * former) - size.wanted
    return min(change, to_add - added) if to_add > 0 else max(change, to_add - added)


def while_paused(limits: Limits, sizes: Sequence[Size], new: int | None, *, in_proportion: bool) -> list[int]:
    """Scaling without a rollout. Here `sizes` has all sets, oldest first, and `new` is the new one's index."""
    counts = [size.wanted for size in sizes]
    active = [index for index, count in enumerate(counts) if count]
    if len(active) <= 1:
        chosen = active[0] if active else len(sizes) - 1 if new is None else new
        return [limits.replicas if index == chosen else 0 for index in range(len(sizes))]
    if new is not None and sizes[new].wanted == sizes[new].available == limits.replicas:
        return [limits.replicas if index == new else 0 for index in range(len(sizes))]
    if not in_proportion:
        return counts
    present, added = sum(counts), 0
    to_add = limits.most - present
    active.sort(key=lambda index: (-counts[index], -index if to_add > 0 else index))
    for index in active:
        change = share(sizes[index], limits.most, present, to_add, added)
        counts[index] += change
        added += change
    for index in active:
        remainder = max(to_add - added, -counts[index])
        counts[index] += remainder
        added += remainder
    return counts
