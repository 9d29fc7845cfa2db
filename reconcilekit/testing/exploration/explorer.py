"""The search: a clean run, every single fault, seeded combinations, and the shrinking of what fails."""

import asyncio
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import islice
from random import Random
from typing import Any

import attrs

from reconcilekit.runtime.program.operator import Operator, Setup
from reconcilekit.testing.cluster.cluster import NeverQuietError
from reconcilekit.testing.crds import CRDSource
from reconcilekit.testing.exploration.faults import (
    FAULT_TYPES,
    Fault,
    FaultType,
    Schedule,
    format_schedule,
    parse_schedule,
)
from reconcilekit.testing.exploration.outside import OutsideCluster, OutsideSystem
from reconcilekit.testing.exploration.report import Finding, problem_of
from reconcilekit.testing.exploration.run import Invariant, Outcome, Plan, Scenario, Violation, play

_MOST_FAULTS_AT_ONCE = 4


@attrs.frozen(kw_only=True)
class Exploration:
    """An exploration that found nothing.

    Attributes:
        fault_points: The single faults that the clean run offered.
        traces: Every request, event and fault of each run, by its schedule. The clean run's is `""`.
    """

    fault_points: tuple[str, ...]
    traces: Mapping[str, tuple[str, ...]] = attrs.field(repr=False)


def explore(
    setup: Operator | Setup,
    scenario: Scenario,
    /,
    *,
    kinds: Sequence[CRDSource] = (),
    invariants: Sequence[Invariant] = (),
    outside: Sequence[OutsideSystem[Any] | OutsideCluster] = (),
    seed: int = 0,
    faults: Collection[FaultType] = FAULT_TYPES,
    max_single_faults: int | None = None,
    combinations: int = 25,
    replay: str | None = None,
    compare_counts: bool = True,
    masks: Sequence[str] = (),
    ignore: Sequence[str] = (),
    quiet_period: timedelta = timedelta(minutes=1),
    max_writes: int = 1000,
    garbage_collection: bool = True,
    manager_options: Mapping[str, Any] | None = None,
) -> Exploration:
    """Run a scenario cleanly and then under faults. Raises `Finding`, an `AssertionError`, if one does harm.

    Call it from an ordinary, synchronous test.

    Args:
        setup: An `Operator`, or a bare `setup(manager)`. It is started again after each crash.
        scenario: Plays the user, through `cluster.client`, `cluster.settle()` and `cluster.advance()`.
        kinds: The custom kinds, as `TestCluster.install` takes them.
        invariants: Called with a `ClusterState` after every write. Each asserts, or returns False when broken.
        outside: The fakes and further clusters that take part.
        seed: Decides the combinations, the sample of single faults and each Manager's `random`.
        faults: The types of fault to try.
        max_single_faults: Try a sample of this many single faults, instead of all.
        combinations: How many runs with two to four faults to try.
        replay: Run only this schedule, copied from a report.
        compare_counts: False accepts more creations and deletions, for a controller that rolls back.
        masks: Regular expressions for further text that may differ between runs, such as a cloud's IDs.
        ignore: Fields that are not compared, such as `"status.attempts"`.
        quiet_period: How long after the scenario nothing must change. Make it longer than the operator's
            slowest poll, if it relies on that to repair things.
        max_writes: A clean run with more writes than this counts as a hot loop.
        garbage_collection: Delete the dependents of deleted owners, and the contents of deleted namespaces.
        manager_options: Keyword arguments for `TestCluster.start`: `flags`, and those of `Manager`.
    """
    __tracebackhide__ = True
    _check_arguments(faults, kinds=kinds, masks=masks, ignore=ignore)
    plan = Plan(
        setup=setup,
        scenario=scenario,
        kinds=kinds,
        invariants=invariants,
        outside=outside,
        seed=seed,
        garbage_collection=garbage_collection,
        quiet_period=quiet_period,
        masks=masks,
        ignore=ignore,
        manager_options=manager_options or {},
    )
    search = _Search(plan, max_writes, compare_counts)
    points = [point for point in search.clean.points if point.type in faults]
    if replay is None:
        schedules = _schedules(points, Random(seed), max_single_faults, combinations)
    else:
        schedules = iter([parse_schedule(replay)])
    if failed := search.first_failure(schedules, is_replay=replay is not None):
        raise Finding(search.problem_of(failed), failed, seed) from _cause(failed)
    return Exploration(fault_points=tuple(map(str, points)), traces=search.traces)


class _Search:
    def __init__(self, plan: Plan, max_writes: int, compare_counts: bool) -> None:
        self.traces: dict[str, tuple[str, ...]] = {}
        self._plan, self._max_writes, self._compare_counts = plan, max_writes, compare_counts
        self.clean = self._play(())
        self._max_writes = max(max_writes, 5 * self.clean.writes)

    def problem_of(self, outcome: Outcome) -> list[str]:
        problem = problem_of(outcome, self.clean, compare_counts=self._compare_counts)
        if problem and not outcome.struck and outcome is not self.clean:
            problem[0] = "two runs end differently; use manager.random and manager.clock, `masks` or `ignore`"
        return problem

    def first_failure(self, schedules: Iterator[Schedule], *, is_replay: bool) -> Outcome | None:
        if self.problem_of(self.clean):
            return self.clean
        # Were the operator not repeatable, every difference would be blamed on a fault.
        if self.problem_of(again := self._play(())):
            return again
        for schedule in schedules:
            outcome = self._play(schedule)
            if self.problem_of(outcome):
                return self._shrink(outcome)
            if is_replay and (unused := tuple(fault for fault in schedule if fault not in outcome.struck)):
                raise ValueError(
                    f"replay: the run never reaches {format_schedule(unused)}; explore it afresh"
                )
        return None

    def _shrink(self, failed: Outcome) -> Outcome:
        for fault in failed.struck if len(failed.struck) > 1 else ():
            outcome = self._play(tuple(other for other in failed.struck if other != fault))
            if self.problem_of(outcome):
                return self._shrink(outcome)
        return failed

    def _play(self, schedule: Schedule) -> Outcome:
        outcome = play(self._plan, schedule, self._max_writes)
        self.traces[format_schedule(schedule)] = tuple(map(str, outcome.timeline.entries))
        return outcome


def _schedules(
    points: list[Fault], random: Random, most: int | None, combinations: int
) -> Iterator[Schedule]:
    chosen = range(len(points))
    sample = chosen if most is None or most >= len(points) else sorted(random.sample(chosen, most))
    yield from ((points[index],) for index in sample)
    # A lost reply seldom hurts alone, because the write's own event tells the retry what happened.
    for index in sample:
        if points[index].type == "lose":
            echoes = (points[later] for later in chosen[index:] if points[later].type == "hold")
            yield from ((points[index], echo) for echo in islice(echoes, 1))
    for _ in range(combinations if len(points) > 1 else 0):
        size = min(random.randint(2, _MOST_FAULTS_AT_ONCE), len(points))
        # Faults that are close together interact most, so every other combination is drawn from a window.
        start = random.randrange(len(points) - size + 1)
        pool = chosen if random.random() < 0.5 else chosen[start : start + 4 * _MOST_FAULTS_AT_ONCE]
        yield tuple(points[index] for index in sorted(random.sample(pool, size)))


def _cause(outcome: Outcome) -> Exception | None:
    return None if isinstance(outcome.error, Violation | NeverQuietError) else outcome.error


def _check_arguments(faults: Collection[str], **lists: object) -> None:
    for name, value in {"faults": faults, **lists}.items():
        if isinstance(value, str):
            raise TypeError(f"{name} takes a list: write {name}=[{value!r}]")
    if unknown := sorted(set(faults) - set(FAULT_TYPES)):
        raise ValueError(f"faults: there is no {unknown[0]!r}; choose among {', '.join(FAULT_TYPES)}")
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    raise RuntimeError("explore() runs event loops of its own; call it from a test that is not async")
