"""What one run is to do, and what came of it."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, TypeAlias

import attrs

from reconcilekit.runtime.program.operator import Operator, Setup
from reconcilekit.testing.cluster.cluster import TestCluster
from reconcilekit.testing.crds import CRDSource
from reconcilekit.testing.exploration.comparison import Snapshot
from reconcilekit.testing.exploration.faults import Fault, Schedule
from reconcilekit.testing.exploration.outside import OutsideCluster, OutsideSystem
from reconcilekit.testing.exploration.state import ClusterState
from reconcilekit.testing.exploration.timeline import Timeline
from reconcilekit.testing.exploration.user import Pin, User
from reconcilekit.testing.memory.store import Stored

Scenario = Callable[[TestCluster], Awaitable[object]]
Invariant = Callable[[ClusterState], bool | None]

Moment: TypeAlias = int | str
"""When a snapshot was taken: at rest after so many of the user's edits, at a named added step, or at the end."""
END = "end"


@attrs.frozen(kw_only=True)
class Plan:
    """The arguments of `explore` that every run needs."""

    setup: Operator | Setup
    scenario: Scenario
    kinds: Sequence[CRDSource]
    invariants: Sequence[Invariant]
    outside: Sequence[OutsideSystem[Any] | OutsideCluster]
    seed: int
    garbage_collection: bool
    quiet_period: timedelta
    masks: Sequence[str]
    ignore: Sequence[str]
    manager_options: Mapping[str, Any]
    max_writes: int


@attrs.frozen(kw_only=True)
class Trial:
    schedule: Schedule = ()
    reseed: int = 0
    """Other than zero, it gives the Managers other random numbers."""
    most_actions: int | None = None
    """The scenario is stopped when the user is about to take one more."""
    pins: Sequence[Pin] = ()
    added_steps: Callable[[Any], Awaitable[None]] | None = None
    """Is given the `Run` once the scenario has ended, however it did. No invariant is checked in such a trial."""


class Violation(AssertionError):  # noqa: N818
    """Ends a run early. The first line says what went wrong, and further ones give details."""


class BrokenInvariant(Violation):
    pass


@attrs.frozen(kw_only=True, eq=False)
class Outcome:
    trial: Trial
    timeline: Timeline
    user: User
    points: list[Fault]
    struck: Schedule
    writes: int
    counts: Counter[tuple[str, str]]
    snapshots: Mapping[Moment, Snapshot]
    history: Sequence[tuple[str, Stored]]
    """Every version of every object, with the prefix of its cluster."""
    sent: Mapping[str, Sequence[bytes]]
    """By UID, the objects that the operator has created, and the bodies of its writes to them."""
    error: Exception | None
    scenario_failed: bool
    """Whether the error is the scenario's own: it raised, or it never ended."""
