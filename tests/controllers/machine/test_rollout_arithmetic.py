"""A model of MachineSets under any order of events."""

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconcilekit.controllers.machine import mdutil
from reconcilekit.controllers.machine.rules.rollout_arithmetic import (
    Limits,
    Size,
    on_delete,
    rolling_update,
    while_paused,
    without_new_set,
)

amounts = st.integers(0, 5) | st.integers(0, 120).map("{}%".format)


@attrs.define
class Set:
    wanted: int = 0
    available: int = 0
    starting: int = 0
    broken: int = 0
    deleting: int = 0

    @property
    def actual(self):
        return self.available + self.starting + self.broken + self.deleting

    @property
    def size(self):
        return Size(self.wanted, self.actual, self.available)


def moves(one):
    if one.actual < one.wanted:
        yield "create"
    if one.actual - one.deleting > one.wanted:
        yield "delete"
    if one.starting:
        yield "ready"
    if one.deleting:
        yield "gone"


@settings(max_examples=400, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=3),
    amounts,
    amounts,
    st.randoms(use_true_random=True),
    st.booleans(),
)
def test_any_rollout_keeps_its_bounds_and_ends(shapes, surge, unavailable, random, sets_are_late):
    old = [Set(sum(shape), *shape) for shape in shapes]
    new, replicas = Set(), sum(one.wanted for one in old)
    surge, unavailable = mdutil.resolve_fenceposts(surge, unavailable, replicas)
    limits, everyone = Limits(replicas, surge, min(unavailable, replicas)), [new, *old]
    for _ in range(5000):
        count, counts = rolling_update(limits, new.size, [one.size for one in old])
        possible = [(move, one) for one in everyone for move in moves(one)]
        if sets_are_late:
            # Then a set checks the promise again itself.
            if sum(each.available for each in everyone) <= replicas - unavailable:
                possible = [
                    (move, one) for move, one in possible if move != "delete" or one.broken or one.starting
                ]
        elif any(move == "delete" for move, _ in possible):
            possible = [(move, one) for move, one in possible if move != "ready"]
        if [count, *counts] != [one.wanted for one in everyone]:
            possible.append(("plan", new))
        if not possible:
            break
        move, one = random.choice(possible)
        if move == "plan":
            for each, wanted in zip(everyone, [count, *counts], strict=True):
                each.wanted = wanted
        elif move == "create":
            one.starting += 1
            assert sum(each.actual for each in everyone) <= replicas + surge
        elif move == "delete":
            state = next(state for state in ("broken", "starting", "available") if getattr(one, state))
            setattr(one, state, getattr(one, state) - 1)
            one.deleting += 1
            assert state != "available" or sum(each.available for each in everyone) >= replicas - unavailable
        elif move == "ready":
            one.starting, one.available = one.starting - 1, one.available + 1
        else:
            one.deleting -= 1
    assert (new.available, new.actual, sum(one.actual for one in old)) == (replicas, replicas, 0)


@pytest.mark.parametrize(
    ("limits", "new", "old", "expected"),
    [
        (Limits(3, 1, 0), Size(5, 5, 5), [], (3, [])),
        (Limits(3, 1, 0), Size(1, 1, 1), [Size(2, 3, 3)], (1, [2])),
        (Limits(4, 0, 2), Size(), [Size(2, 2, 2), Size(2, 2, 2)], (0, [0, 2])),
        (Limits(4, 0, 2), Size(), [Size(2, 2, 2), Size(2, 2, 0)], (0, [2, 0])),
        (Limits(3, 1, 0), Size(1, 1, 1), [Size(3, 2, 2)], (1, [2])),
    ],
)
def test_one_step_of_a_rolling_update(limits, new, old, expected):
    assert rolling_update(limits, new, old) == expected


def test_on_delete_lowers_the_oldest_first_and_the_new_set_last():
    assert on_delete(Limits(3, 0, 0), Size(2, 2), [Size(2, 2), Size(2, 2)]) == (2, [0, 1])
    assert on_delete(Limits(1, 0, 0), Size(2, 2), [Size(2, 2)]) == (1, [0])


@pytest.mark.parametrize(
    ("replicas", "sizes", "new", "expected"),
    [
        (3, [Size(), Size()], None, [0, 3]),
        (3, [Size(), Size()], 0, [3, 0]),
        (3, [Size(1, 1, 1), Size(3, 3, 3)], 1, [0, 3]),
        (4, [Size(2, former_total=4)] * 2, None, [2, 3]),
        (2, [Size(2, former_total=4)] * 2, None, [1, 2]),
    ],
)
def test_scaling_while_paused(replicas, sizes, new, expected):
    assert while_paused(Limits(replicas, 1, 0), sizes, new, in_proportion=True) == expected


@settings(deadline=None, derandomize=True)
@given(
    st.lists(st.integers(1, 9), min_size=2, max_size=5),
    st.integers(0, 30),
    st.integers(0, 3),
    st.integers(0, 40),
)
def test_proportional_scaling_meets_the_total(wanted, replicas, surge, former):
    limits = Limits(replicas, surge, 0)
    counts = while_paused(
        limits, [Size(one, former_total=former) for one in wanted], None, in_proportion=True
    )
    assert (sum(counts), min(counts) >= 0) == (limits.most, True)


@settings(deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), max_size=4),
    st.integers(0, 20),
    st.integers(0, 3),
)
def test_without_a_new_set_the_old_ones_only_shrink_and_keep_what_is_wanted(shapes, replicas, surge):
    old = [Size(available + broken, available + broken, available) for available, broken in shapes]
    counts = without_new_set(Limits(replicas, surge, 0), old)
    assert all(0 <= count <= size.wanted for count, size in zip(counts, old, strict=True))
    assert min(replicas, sum(size.wanted for size in old)) <= sum(counts) <= replicas + surge
    kept = sum(min(count, size.available) for count, size in zip(counts, old, strict=True))
    assert kept >= min(replicas, sum(size.available for size in old))
