"""One run of a scenario under one schedule of faults, on an event loop of its own."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from random import Random
from typing import Any

import attrs

from reconcilekit.client import Client
from reconcilekit.client.transport import Transport
from reconcilekit.model.merge_patch import changed_paths
from reconcilekit.runtime.program.operator import Operator, Setup
from reconcilekit.testing.cluster.activity import Activity
from reconcilekit.testing.cluster.backends import Backend, MemoryBackend
from reconcilekit.testing.cluster.cluster import TestCluster
from reconcilekit.testing.cluster.recording import RecordingTransport
from reconcilekit.testing.crds import CRDSource
from reconcilekit.testing.exploration.comparison import EndState, Masker, end_state, without
from reconcilekit.testing.exploration.faults import Fault, Schedule
from reconcilekit.testing.exploration.injector import FaultyTransport, Injector, UserTransport
from reconcilekit.testing.exploration.outside import OutsideCluster, OutsideSystem
from reconcilekit.testing.exploration.state import BOOKKEEPING, ClusterState
from reconcilekit.testing.exploration.timeline import Timeline
from reconcilekit.testing.memory.refusals import NotModelledError
from reconcilekit.testing.memory.store import Change
from reconcilekit.testing.timing import VirtualClock, new_virtual_loop

Scenario = Callable[[TestCluster], Awaitable[object]]
Invariant = Callable[[ClusterState], bool | None]

_QUIET_ROUNDS = 5
# A key that failed all through a hold has backed off for longer than `settle` usually waits.
_RECOVERY_HORIZON = 15.0
_LONGEST_STALL = timedelta(days=1).total_seconds()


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


class Violation(AssertionError):  # noqa: N818
    """Ends a run early. The first line says what went wrong, and further ones give details."""


@attrs.frozen(kw_only=True)
class Outcome:
    timeline: Timeline
    points: list[Fault]
    struck: Schedule
    writes: int
    counts: Counter[tuple[str, str]]
    state: EndState
    error: Exception | None


def play(plan: Plan, schedule: Schedule, max_writes: int) -> Outcome:
    async def main() -> Outcome:
        return await _Run(plan, schedule, max_writes).play()

    with asyncio.Runner(loop_factory=new_virtual_loop) as runner:
        return runner.run(main())


class _Run(TestCluster):
    """The cluster that a scenario is given. Its `settle` also waits for the faults to pass."""

    def __init__(self, plan: Plan, schedule: Schedule, max_writes: int) -> None:
        self._plan, self._max_writes = plan, max_writes
        self._deadline = _LONGEST_STALL
        self._timeline = Timeline()
        self._injector = Injector(schedule, self._timeline, on_crash=self._crash, on_write=self._check)
        self._restarts: list[asyncio.Task[None]] = []
        self._counts: Counter[tuple[str, str]] = Counter()
        self._dead_uids: set[str] = set()
        self._changes: list[Change] = []
        self._servers: dict[str, MemoryBackend] = {}
        self.clock = VirtualClock()
        server = self._add_server("", plan.kinds, plan.garbage_collection)
        super().__init__(server, self.clock)
        self._state = ClusterState(server, self.clock)

    async def play(self) -> Outcome:
        with self._timeline.taking_logs():
            try:
                self._begin_outside()
                await self.start(self._plan.setup, **self._plan.manager_options)
                error = await self._run_scenario()
                return self._outcome(error)
            finally:
                self._timeline.is_open, self._injector.is_down = False, True
                for restart in self._restarts:
                    restart.cancel()
                await asyncio.gather(*self._restarts, self.stop(), return_exceptions=True)
                for system in self._plan.outside:
                    system._current = None

    async def settle(self, *, timeout: timedelta = timedelta(minutes=5)) -> None:
        await self._recover(timeout)
        self._end_step()

    async def advance(self, duration: timedelta, /) -> None:
        self._deadline += duration.total_seconds()
        await super().advance(duration)
        await self.settle()

    async def _run_scenario(self) -> Exception | None:
        loop = asyncio.get_running_loop()
        script = asyncio.create_task(self._script())
        ends: list[asyncio.Future[Any]] = [script, self._failure]
        while not any(end.done() for end in ends) and (left := self._deadline - loop.time()) > 0:
            await asyncio.wait(ends, timeout=left, return_when=asyncio.FIRST_COMPLETED)
        self._timeline.is_open = False
        script.cancel()
        (result,) = await asyncio.gather(script, return_exceptions=True)
        error = self._failure.result() if self._failure.done() else result
        if isinstance(error, asyncio.CancelledError):
            return Violation("the scenario never ends: it has waited for a day outside `advance`")
        if error is not None and (isinstance(error, NotModelledError) or not isinstance(error, Exception)):
            raise error
        return error

    async def _script(self) -> None:
        # The operator is up before the user acts. A restart at this point shows it objects that exist already.
        await self.settle()
        await self._plan.scenario(self)
        await self.settle()
        self._injector.is_armed = False
        for _ in range(_QUIET_ROUNDS):
            self._changes.clear()
            await self.advance(self._plan.quiet_period)
            unrest = [f"{name} keeps failing" for name, _ in (await self._look()).retries]
            unrest += dict.fromkeys(filter(None, map(self._describe, self._changes)))
            if not unrest:
                return
        raise Violation("\n".join(["the operator never goes quiet", *unrest[:5]]))

    async def _recover(self, timeout: timedelta) -> None:
        await super().settle(timeout=timeout)
        while self._injector.release():
            await self._settle(timeout.total_seconds(), _RECOVERY_HORIZON)

    def _end_step(self) -> None:
        if self._injector.reach("step", "down"):
            self._injector.crash("and is down during the user's next step")

    async def _look(self) -> Activity:
        activity = await super()._look()
        if self._injector.is_down or self._injector.is_relisting():
            activity.busy.append("the operator is restarting or relisting")
        elif self._operators and not activity.has_leader:
            activity.busy.append("no Manager leads")
        return activity

    def _crash(self) -> None:
        restarted = self._servers[""].writer.webhooks.expect_restart()
        self._restarts.append(asyncio.create_task(self._come_back()))
        self._restarts[-1].add_done_callback(lambda _: restarted())

    async def _come_back(self) -> None:
        operators = self._operators
        await self.stop()
        self._injector.is_down = False
        self._timeline.note("kit", "the operator restarts")
        try:
            for operator in operators:
                await self.start(operator.setup, **operator.options)
        except Exception as error:
            self._fail(error)

    def _check(self) -> None:
        if self._failure.done() or not self._timeline.is_open:
            return
        if self._injector.writes > self._max_writes:
            recent = dict.fromkeys(filter(None, map(self._describe, self._changes[-6:])))
            headline = f"the operator never goes quiet: it has made over {self._max_writes} writes"
            self._abort(Violation("\n".join([headline, *recent])))
        for invariant in self._plan.invariants:
            headline = f"the invariant {getattr(invariant, '__name__', invariant)} is broken"
            try:
                if invariant(self._state) is False:
                    self._abort(Violation(headline))
            except AssertionError as error:
                self._abort(Violation(f"{headline}\n{error}".strip()))
            except Exception as error:
                self._abort(error)

    def _abort(self, error: Exception) -> None:
        self._timeline.is_open, self._injector.is_down = False, True
        self._fail(error)

    def _describe(self, change: Change) -> str | None:
        subject = f"{change.new.kind.kind} {change.new.name}"
        if change.type != "MODIFIED" or change.old is None:
            return f"{subject} is {'created' if change.type == 'ADDED' else 'deleted'}"
        ignored = [*self._plan.ignore, "metadata.resourceVersion", "metadata.generation"]
        paths = list(changed_paths(without(change.old.obj, ignored), without(change.new.obj, ignored)))
        return f"{subject} keeps changing in {', '.join(paths[:3])}" if paths else None

    def _add_server(self, name: str, kinds: Sequence[CRDSource], garbage_collection: bool) -> MemoryBackend:
        prefix = f"{name}/" if name else ""
        server = MemoryBackend(self.clock, name=name or "memory", garbage_collection=garbage_collection)
        server.install(kinds)

        born_as_garbage: set[str] = set()

        def count(change: Change) -> None:
            stored = change.new
            if stored.kind.resource in BOOKKEEPING:
                return
            self._changes.append(change)
            owners = {owner["uid"] for owner in stored.metadata.get("ownerReferences", ())}
            # No operator can avoid making a child for an owner whose deletion it has yet to see.
            if garbage_collection and change.type == "ADDED" and owners and owners <= self._dead_uids:
                born_as_garbage.add(stored.uid)
            if stored.uid not in born_as_garbage:
                self._counts[change.type, prefix + stored.kind.kind] += 1
            if change.type == "DELETED":
                self._dead_uids.add(stored.uid)

        server.store.listeners.append(count)
        self._servers[prefix] = server
        return server

    def _begin_outside(self) -> None:
        for system in self._plan.outside:
            if isinstance(system, OutsideSystem):
                system._begin(self._injector)
                continue
            server = self._add_server(system.name, system._kinds, system._garbage_collection)
            wiring = server, self._injector, f"{system.name}/"
            transport = RecordingTransport(FaultyTransport(*wiring), self._fail)
            system._current = transport, Client(UserTransport(*wiring)), ClusterState(server, self.clock)

    def _outcome(self, error: Exception | None) -> Outcome:
        fakes = {s.name: s._state(s.fake) for s in self._plan.outside if isinstance(s, OutsideSystem)}
        masker = Masker(self._servers, self._dead_uids, self._plan.masks)
        return Outcome(
            timeline=self._timeline,
            points=self._injector.points,
            struck=tuple(self._injector.struck),
            writes=self._injector.writes,
            counts=self._counts.copy(),
            state=end_state(self._servers, fakes, masker, self._plan.ignore),
            error=error,
        )

    def _user_side(self, backend: Backend) -> Transport:
        return UserTransport(self._servers[""], self._injector)

    def _operator_side(self, backend: Backend) -> Transport:
        return FaultyTransport(self._servers[""], self._injector)

    def _random(self) -> Random:
        return Random(f"{self._plan.seed}/{self._starts}")

    def _manager_ended(self, task: asyncio.Task[None]) -> None:
        # How a crashed operator unwinds is of no account.
        if not self._injector.is_down:
            super()._manager_ended(task)
