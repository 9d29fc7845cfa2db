"""What an exploration tries, and in which order: single faults, combinations of them, and added steps."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import partial
from itertools import islice
from random import Random
from typing import Any, Literal, TypeAlias, TypeVar, get_args

import attrs

from reconcilekit.model.kinds import Kind, view_of
from reconcilekit.runtime.program.operator import Operator, Setup
from reconcilekit.testing.crds import CRDSource
from reconcilekit.testing.exploration.faults import (
    ADDED_STEP_TYPES,
    FAULT_TYPES,
    TIMING_TYPES,
    Fault,
    FaultType,
    Schedule,
    parse_schedule,
)
from reconcilekit.testing.exploration.outside import OutsideCluster, OutsideSystem
from reconcilekit.testing.exploration.report import Finding, Problem
from reconcilekit.testing.exploration.search import Search
from reconcilekit.testing.exploration.trial import Invariant, Plan, Scenario
from reconcilekit.testing.exploration.variations import Variation, Variations
from reconcilekit.testing.progress import Progress

T = TypeVar("T")
Vary: TypeAlias = Literal["timing", "spec", "children", "copies"]
Check: TypeAlias = Callable[[], Problem | None]

_TIMING: Sequence[Vary] = ("timing",)
_LONG_LASTING = ("hang", "outage")
_MOST_FAULTS_AT_ONCE = 4


@attrs.frozen(kw_only=True)
class Exploration:
    """An exploration that found nothing.

    Attributes:
        fault_points: The single faults that the clean run offered.
        variations: What `vary` added to those.
        unvaried: The fields for which no other value was found, and the variations that proved nothing, such as
            a change that the server refused.
        masked: The values that were not compared, since they differ between two clean runs.
        traces: Every request, event and fault of each run, by its schedule. The clean run's is `""`.
    """

    fault_points: tuple[str, ...]
    variations: tuple[str, ...]
    unvaried: tuple[str, ...]
    masked: tuple[str, ...]
    traces: Mapping[str, tuple[str, ...]] = attrs.field(repr=False)


def explore(
    setup: Operator | Setup,
    scenario: Scenario,
    /,
    *,
    kinds: Sequence[CRDSource] = (),
    invariants: Sequence[Invariant] = (),
    outside: Sequence[OutsideSystem[Any] | OutsideCluster] = (),
    vary: Sequence[Vary] | Literal["all"] = _TIMING,
    keep: Sequence[str | Kind[Any]] = (),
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
        vary: What to vary beside the faults: `"timing"`, `"spec"`, `"children"` and `"copies"`, or `"all"`.
        keep: Fields of a spec that are not to be changed, such as `"spec.storage"`, and kinds of children that are
            not to be deleted or edited.
        seed: Decides the combinations, the sample of single faults and each Manager's `random`.
        faults: The types of fault to try.
        max_single_faults: Try a sample of this many single faults and timings, and of this many added steps.
        combinations: How many runs with two to four faults to try.
        replay: Run only this schedule, copied from a report.
        compare_counts: False accepts more creations and deletions, for a controller that rolls back.
        masks: Regular expressions for further text that may differ between runs, such as a cloud's IDs.
            In a Secret they apply to the decoded data.
        ignore: Fields that are not compared, such as `"status.attempts"`.
        quiet_period: How long after the scenario nothing must change. Make it longer than the operator's
            slowest poll, if it relies on that to repair things.
        max_writes: A clean run with more writes than this counts as a hot loop.
        garbage_collection: Delete the dependents of deleted owners, and the contents of deleted namespaces.
        manager_options: Keyword arguments for `TestCluster.start`: `flags`, and those of `Manager`.
    """
    __tracebackhide__ = True
    vary = get_args(Vary) if vary == "all" else vary
    _check_arguments(faults, vary, keep=keep, kinds=kinds, masks=masks, ignore=ignore)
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
        max_writes=max_writes,
    )
    search = Search(plan, compare_counts=compare_counts)
    if problem := search.problem_of_the_clean_run():
        raise Finding(problem, seed, search.chance.places) from problem.cause
    points = [point for point in search.clean.points if point.type in faults]
    timings = [point for point in search.clean.points if point.type in TIMING_TYPES and "timing" in vary]
    added, unvaried = _added_steps(search, vary if replay is None else get_args(Vary), keep)
    if replay is None:
        schedules = _schedules(points, timings, random := Random(seed), max_single_faults, combinations)
        checks: list[Check] = [partial(search.problem_of_faults, each) for each in schedules]
        checks += [
            partial(search.problem_of_a_variation, *each)
            for each in _sample(list(added.items()), random, max_single_faults)
        ]
    else:
        checks = [_replaying(search, parse_schedule(replay), added)]
    if problem := _first_problem(checks):
        raise Finding(problem, seed, search.chance.places) from problem.cause
    exploration = Exploration(
        fault_points=tuple(map(str, points)),
        variations=tuple(map(str, [*timings, *added])),
        unvaried=tuple(dict.fromkeys([*unvaried, *map(str, search.inconclusive)])),
        masked=search.chance.places,
        traces=search.traces,
    )
    for title, names in (
        ("not compared, since it is random", exploration.masked),
        ("not varied", exploration.unvaried),
    ):
        if names:
            print(f"explore: {title}: {'; '.join(names)}")
    return exploration


def _first_problem(checks: Sequence[Check]) -> Problem | None:
    progress = Progress()
    try:
        for number, check in enumerate(checks, 1):
            progress.show(f" exploring {number}/{len(checks)}")
            if problem := check():
                return problem
        return None
    finally:
        progress.clear()


def _added_steps(
    search: Search, vary: Collection[str], keep: Sequence[str | Kind[Any]]
) -> tuple[dict[Fault, Variation], list[str]]:
    fields = [each for each in keep if isinstance(each, str)]
    kinds = [view_of(each).gvk.kind for each in keep if not isinstance(each, str)]
    variations = Variations(search.clean, search.chance, fields, kinds)
    sources = {
        "children": variations.of_children,
        "spec": variations.of_specs,
        "copies": variations.of_copies,
    }
    return dict(
        each for name, source in sources.items() if name in vary for each in source()
    ), variations.unvaried


def _replaying(search: Search, schedule: Schedule, added: Mapping[Fault, Variation]) -> Check:
    if not any(fault.type in ADDED_STEP_TYPES for fault in schedule):
        return partial(search.problem_of_faults, schedule, must_strike=True)
    if len(schedule) > 1 or schedule[0] not in added:
        raise ValueError(
            "replay: the scenario offers no such added step, or it is not alone; explore it afresh"
        )
    return partial(search.problem_of_a_variation, schedule[0], added[schedule[0]])


def _sample(items: Sequence[T], random: Random, most: int | None) -> Sequence[T]:
    if most is None or most >= len(items):
        return items
    return [items[index] for index in sorted(random.sample(range(len(items)), most))]


def _schedules(
    points: list[Fault], timings: list[Fault], random: Random, most: int | None, combinations: int
) -> Iterator[Schedule]:
    briefest_first = sorted(points, key=lambda point: point.type in _LONG_LASTING)
    sample = _sample([*briefest_first, *timings], random, most)
    yield from ((fault,) for fault in sample)
    # A lost reply seldom hurts alone, because the write's own event tells the retry what happened.
    for fault in sample:
        if fault.type == "lose":
            echoes = (later for later in points[points.index(fault) :] if later.type == "hold")
            yield from ((fault, echo) for echo in islice(echoes, 1))
    points = [point for point in points if point.type not in _LONG_LASTING]
    chosen = range(len(points))
    for _ in range(combinations if len(points) > 1 else 0):
        size = min(random.randint(2, _MOST_FAULTS_AT_ONCE), len(points))
        # Faults that are close together interact most, so every other combination is drawn from a window.
        start = random.randrange(len(points) - size + 1)
        pool = chosen if random.random() < 0.5 else chosen[start : start + 4 * _MOST_FAULTS_AT_ONCE]
        yield tuple(points[index] for index in sorted(random.sample(pool, size)))


def _check_arguments(faults: Collection[str], vary: Collection[str], **lists: Any) -> None:
    for name, value in {"faults": faults, "vary": vary, **lists}.items():
        if isinstance(value, str):
            raise TypeError(f"{name} takes a list: write {name}=[{value!r}]")
    for name, given, known in (("faults", faults, FAULT_TYPES), ("vary", vary, get_args(Vary))):
        if unknown := sorted(set(given) - set(known)):
            raise ValueError(f"{name}: there is no {unknown[0]!r}; choose among {', '.join(known)}")
    for field in lists["keep"]:
        if isinstance(field, str) and not f"{field}.".startswith("spec."):
            raise ValueError(
                f"keep: {field!r} is no field of a spec, such as 'spec.storage'; name a kind by its class"
            )
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    raise RuntimeError("explore() runs event loops of its own; call it from a test that is not async")
