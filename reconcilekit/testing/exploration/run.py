"""One trial of a scenario, on an event loop of its own."""

import asyncio
import contextvars
import re
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from random import Random
from typing import Any

import msgspec

from reconcilekit.client import Client
from reconcilekit.client.transport import Transport
from reconcilekit.model.merge_patch import changed_paths
from reconcilekit.testing.cluster.activity import Activity
from reconcilekit.testing.cluster.backends import Backend, MemoryBackend
from reconcilekit.testing.cluster.cluster import NeverQuietError, TestCluster
from reconcilekit.testing.cluster.recording import RecordingTransport
from reconcilekit.testing.crds import CRDSource
from reconcilekit.testing.exploration.comparison import Masker, Snapshot
from reconcilekit.testing.exploration.injector import Injector
from reconcilekit.testing.exploration.outside import OutsideSystem
from reconcilekit.testing.exploration.paths import without
from reconcilekit.testing.exploration.state import BOOKKEEPING, ClusterState
from reconcilekit.testing.exploration.timeline import Timeline
from reconcilekit.testing.exploration.transports import FaultyTransport
from reconcilekit.testing.exploration.trial import (
    END,
    BrokenInvariant,
    Moment,
    Outcome,
    Plan,
    Trial,
    Violation,
)
from reconcilekit.testing.exploration.user import ScenarioStopped, User, UserTransport
from reconcilekit.testing.memory.builtin.kinds import CRDS
from reconcilekit.testing.memory.refusals import NotModelledError
from reconcilekit.testing.memory.store import Change, Stored
from reconcilekit.testing.timing import VirtualClock, new_virtual_loop

_NOT_COMPARED = (*BOOKKEEPING, CRDS)
_QUIET_ROUNDS = 5
_SETTLE_TIMEOUT = timedelta(minutes=5)
# A key that failed all through a hold has backed off for longer than `settle` usually waits.
_RETRY_HORIZON, _RECOVERY_HORIZON = 1.0, 15.0
_LONGEST_STALL = timedelta(days=1).total_seconds()


def play(plan: Plan, trial: Trial) -> Outcome:
    async def main() -> Outcome:
        return await Run(plan, trial).play()

    with asyncio.Runner(loop_factory=new_virtual_loop) as runner:
        return runner.run(main())


class Run(TestCluster):
    """The cluster that a scenario is given. Its `settle` also waits for the faults to pass."""

    def __init__(self, plan: Plan, trial: Trial) -> None:
        self._plan, self._trial = plan, trial
        self._deadline = _LONGEST_STALL
        self._timeline = Timeline()
        self._injector = Injector(trial.schedule, self._timeline, on_crash=self._crash, on_write=self._check)
        self._user = User(trial.most_actions, trial.pins)
        self._context = contextvars.copy_context()
        self._restarts: list[asyncio.Task[None]] = []
        self._counts: Counter[tuple[str, str]] = Counter()
        self._dead_uids: set[str] = set()
        self._changes: list[Change] = []
        self._history: list[tuple[str, Stored]] = []
        self._snapshots: dict[Moment, Snapshot] = {}
        self._servers: dict[str, MemoryBackend] = {}
        self._is_in_scenario = False
        self._fatal: Exception | None = None
        self.clock = VirtualClock()
        server = self._add_server("", plan.kinds, plan.garbage_collection)
        super().__init__(server, self.clock)
        self._state = ClusterState(server, self.clock)

    async def play(self) -> Outcome:
        with self._timeline.taking_logs(unless=lambda: self._injector.is_down):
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

    async def settle(self, *, timeout: timedelta = _SETTLE_TIMEOUT) -> None:
        injector, user = self._injector, self._user
        if self._is_in_scenario and user.has_written and injector.reach("settle", "hurry"):
            self._timeline.note("FAULT", "the user does not wait for the operator")
            return self._end_step(is_at_rest=False)
        injector.is_user_waiting = self._is_in_scenario
        try:
            return self._end_step(is_at_rest=await self._recover_unless_hurried(timeout))
        finally:
            injector.is_user_waiting = False

    async def advance(self, duration: timedelta, /) -> None:
        self._deadline += duration.total_seconds()
        await super().advance(duration)
        await self._recover(_SETTLE_TIMEOUT)
        self._end_step(is_at_rest=True)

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
        await self._play_the_user()
        await self.settle()
        self._injector.is_armed = False
        if self._trial.added_steps:
            return await self._trial.added_steps(self)
        for _ in range(_QUIET_ROUNDS):
            self._changes.clear()
            await self.advance(self._plan.quiet_period)
            unrest = [f"{name} keeps failing" for name, _ in (await self._look()).retries]
            unrest += dict.fromkeys(filter(None, map(self._describe, self._changes)))
            if not unrest:
                return None
        raise Violation("\n".join(["the operator never goes quiet", *unrest[:5]]))

    async def _play_the_user(self) -> None:
        self._is_in_scenario = True
        try:
            await self._plan.scenario(self)
        except* ScenarioStopped:
            self._timeline.note("kit", "the scenario is stopped here")
        except* Exception as errors:
            # With a field pinned to another value, the scenario's own assertions are bound to fail.
            error = errors.exceptions[0]
            if (
                not self._trial.pins
                or error is self._fatal
                or isinstance(error, NeverQuietError | NotModelledError)
            ):
                raise error from error.__cause__
            self._user.gave_up_after = len(self._user.actions)
        self._is_in_scenario, self._user.most_actions, self._user.pins = False, None, ()

    async def _recover_unless_hurried(self, timeout: timedelta) -> bool:
        hurried = self._injector.hurried
        if hurried is None or hurried.done():
            await self._recover(timeout)
            return True
        recovering = asyncio.create_task(self._recover(timeout))
        try:
            await asyncio.wait([recovering, hurried], return_when=asyncio.FIRST_COMPLETED)
            if not hurried.done():
                await recovering
            return not hurried.done()
        finally:
            recovering.cancel()

    async def _recover(self, timeout: timedelta) -> None:
        injector, loop = self._injector, asyncio.get_running_loop()
        await super().settle(timeout=timeout)
        while injector.release():
            await self._settle(timeout.total_seconds(), _RECOVERY_HORIZON)
        if injector.trouble_ends is None:
            return
        if injector.is_in_trouble:
            await asyncio.sleep(injector.trouble_ends - loop.time() + self._plan.quiet_period.total_seconds())
        # By now a key that failed throughout backs off for many minutes.
        await asyncio.sleep(max((delay for _, delay in (await self._look()).retries), default=0))
        await self._settle(timeout.total_seconds(), _RETRY_HORIZON)

    def _end_step(self, *, is_at_rest: bool) -> None:
        user = self._user
        user.step += 1
        user.has_written &= not is_at_rest
        if not is_at_rest:
            self._snapshots.pop(user.edits, None)
        elif self._is_in_scenario:
            self._take_snapshot(user.edits)
        self._injector.end_step()

    async def _look(self) -> Activity:
        activity = await super()._look()
        if self._injector.is_in_trouble:
            return Activity()  # Polling through it would be slow, so `_recover` sleeps instead.
        if self._injector.is_down or self._injector.is_relisting():
            activity.busy.append("the operator is restarting or relisting")
        elif self._operators and not activity.has_leader:
            activity.busy.append("no Manager leads")
        return activity

    def _crash(self) -> None:
        restarted = self._servers[""].writer.webhooks.expect_restart()
        self._restarts.append(asyncio.create_task(self._come_back(), context=self._context.copy()))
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
        if self._injector.writes > self._plan.max_writes:
            recent = dict.fromkeys(filter(None, map(self._describe, self._changes[-6:])))
            headline = f"the operator never goes quiet: it has made over {self._plan.max_writes} writes"
            self._abort(Violation("\n".join([headline, *recent])))
        for invariant in () if self._trial.added_steps else self._plan.invariants:
            headline = f"the invariant {getattr(invariant, '__name__', invariant)} is broken"
            try:
                if invariant(self._state) is False:
                    self._abort(BrokenInvariant(headline))
            except AssertionError as error:
                self._abort(BrokenInvariant(f"{headline}\n{error}".strip()))
            except Exception as error:
                self._abort(error)

    def _fail(self, error: Exception) -> None:
        self._fatal = self._fatal or error
        super()._fail(error)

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
            self._history.append((prefix, stored))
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
            prefix = f"{system.name}/"
            transport = RecordingTransport(FaultyTransport(server, self._injector, prefix), self._fail)
            client = Client(UserTransport(server, self._injector, self._user, prefix))
            system._current = transport, client, ClusterState(server, self.clock)

    def _take_snapshot(self, moment: Moment) -> None:
        plan, servers = self._plan, self._servers
        self._snapshots[moment] = Snapshot(
            events=len(self._timeline.entries),
            objects=[
                (prefix, stored)
                for prefix, server in servers.items()
                for stored in server.store.everything()
                if stored.kind.resource not in _NOT_COMPARED
            ],
            fakes={
                system.name: msgspec.to_builtins(
                    system._state(system.fake), order="deterministic", str_keys=True
                )
                for system in plan.outside
                if isinstance(system, OutsideSystem)
            },
            masker=Masker(
                dead_uids=frozenset(self._dead_uids),
                generated_names=frozenset(
                    name for each in servers.values() for name in each.writer.generated_names
                ),
                masks=[re.compile(mask) for mask in plan.masks],
                ignore=plan.ignore,
            ),
        )

    def _outcome(self, error: Exception | None) -> Outcome:
        self._take_snapshot(END)
        is_the_operators = error is None or error is self._fatal or isinstance(error, NeverQuietError)
        return Outcome(
            trial=self._trial,
            timeline=self._timeline,
            user=self._user,
            points=self._injector.offered(),
            struck=tuple(self._injector.struck),
            writes=self._injector.writes,
            counts=self._counts.copy(),
            snapshots=self._snapshots,
            history=self._history,
            sent=self._injector.sent,
            error=error,
            scenario_failed=self._is_in_scenario and not is_the_operators,
        )

    def _user_side(self, backend: Backend) -> Transport:
        return UserTransport(self._servers[""], self._injector, self._user)

    def _operator_side(self, backend: Backend) -> Transport:
        return FaultyTransport(self._servers[""], self._injector)

    def _random(self) -> Random:
        return Random(f"{self._plan.seed}/{self._starts}{'/' * self._trial.reseed}")

    def _manager_ended(self, task: asyncio.Task[None]) -> None:
        # How a crashed operator unwinds is of no account.
        if not self._injector.is_down:
            super()._manager_ended(task)
