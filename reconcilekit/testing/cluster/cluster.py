"""A cluster for one test: it runs the operator, and knows when the operator has nothing left to do."""

import asyncio
from argparse import Namespace
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from datetime import timedelta
from random import Random
from typing import Any

import attrs

from reconcilekit.client import Client
from reconcilekit.client.transport import Transport
from reconcilekit.clock import Clock, SystemClock
from reconcilekit.logs import get_logger
from reconcilekit.model import ObjectKey, Resource
from reconcilekit.runtime import Manager, Operator
from reconcilekit.runtime.program.operator import Setup
from reconcilekit.testing.calls import Call
from reconcilekit.testing.cluster.activity import Activity, activity_of
from reconcilekit.testing.cluster.backends import Backend, MemoryBackend
from reconcilekit.testing.cluster.rbac import AuthorizingTransport
from reconcilekit.testing.cluster.real_backend import RealBackend
from reconcilekit.testing.cluster.recording import Interceptor, RecordingTransport
from reconcilekit.testing.cluster.workloads import (
    FAILED,
    FINISHED,
    ROLLED_OUT,
    Statuses,
    Workloads,
    look_up,
    report,
)
from reconcilekit.testing.control_plane.plane import ControlPlane
from reconcilekit.testing.crds import CRDSource
from reconcilekit.testing.timing import VirtualClock, run_until_blocked, virtual_time

log = get_logger(__name__)

_RETRY_HORIZON = 1.0
_MOST_ROLLOUTS = 100
_TICK, _SHORTEST_POLL, _LONGEST_POLL = 1e-6, 0.001, 0.1
_BURST_BASE, _BURST_PER_OBJECT, _BURST_CEILING = 1000, 50, 500_000


class NeverQuietError(AssertionError):
    """The operator does not come to rest."""


class TestCluster:
    """Made by the `cluster` fixture, `in_memory_cluster` or `real_cluster`.

    Attributes:
        client: The user's client. It has no cache, and is neither recorded nor intercepted.
        clock: The time of the cluster and of its Managers.
    """

    __test__ = False

    def __init__(self, backend: Backend, clock: Clock) -> None:
        self.client = Client(self._user_side(backend))
        self.clock = clock
        self._backend = backend
        self._is_virtual = isinstance(backend, MemoryBackend)
        self._recording = RecordingTransport(self._operator_side(backend), self._fail)
        self._recording.interceptors.append(self._stop_hot_loops)
        self._operators: list[_Operator] = []
        self._starts = 0
        self._failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._burst, self._burst_time = 0, 0.0

    @property
    def transport(self) -> Transport:
        """The operator's way to the cluster, for a `Client`, a cache or a Manager that a test makes itself."""
        return self._recording

    @property
    def calls(self) -> list[Call]:
        """Every request through `transport`, in order. Clear the list to count afresh."""
        return self._recording.calls

    @property
    def writes(self) -> list[Call]:
        """Those of `calls` that tried to change something."""
        return [call for call in self.calls if call.is_write]

    def install(self, *kinds: CRDSource) -> None:
        """Serve custom kinds. Each is a resource class, a CRD as a dict, a file of CRDs or a folder of them."""
        self._backend.install(kinds)

    async def start(
        self,
        operator: Operator | Setup,
        /,
        *,
        flags: Sequence[str] | Namespace = (),
        rbac: bool = False,
        **manager_options: Any,
    ) -> Manager:
        """Run an `Operator`, or a bare `setup(manager)`, until the test ends. Several can run at once.

        `flags` are the words of its command line. `manager_options` go to `Manager`, and override the flags.
        With `rbac`, it may do only what `reconcilekit manifests` would permit, and anything else fails the test.
        """
        self._starts += 1
        options: dict[str, Any] = {"clock": self.clock, "random": self._random()} | manager_options
        program = operator if isinstance(operator, Operator) else Operator(operator)
        guarded = AuthorizingTransport(self.transport, self._backend, self._fail)
        connection = guarded if rbac else self.transport
        if isinstance(flags, Namespace):
            manager = program.manager_factory(connection, flags=flags, **options)
        elif flags or program is operator:
            manager = program.new_manager(flags, connection=connection, **options)
        else:
            manager = Manager(connection, **options)
        await program.set_up(manager)
        if rbac:
            guarded.granted = manager.describe().permissions(own_namespace="default")
        if manager.describe().webhook_server:
            self._backend.install_webhooks(manager)
        task = asyncio.create_task(manager.run())
        task.add_done_callback(self._manager_ended)
        again = {"flags": flags, "rbac": rbac, **manager_options}
        self._operators.append(_Operator(manager, task, operator, again))
        # Until then its client cannot read, and its webhooks would refuse the test's writes.
        usable = asyncio.create_task(manager.started.wait())
        try:
            await asyncio.wait([usable, task], return_when=asyncio.FIRST_COMPLETED)
        finally:
            usable.cancel()
        return manager

    async def stop(self, manager: Manager | None = None, /) -> None:
        """Stop one Manager, or all of them, in order."""
        stopping = [operator for operator in self._operators if manager in (None, operator.manager)]
        self._operators = [operator for operator in self._operators if operator not in stopping]
        for operator in stopping:
            operator.task.cancel()
        await asyncio.gather(*(operator.task for operator in stopping), return_exceptions=True)

    async def restart(self) -> None:
        """Stop every Manager, and start a new one in its place with the same operator and flags."""
        operators = self._operators
        await self.stop()
        for operator in operators:
            await self.start(operator.setup, **operator.options)

    async def settle(self, *, timeout: timedelta = timedelta(minutes=1)) -> None:
        """Return when every controller has seen every change and is idle.

        Retries that are due within a second are waited for; `requeue_after` and longer backoffs are not.
        Raises `NeverQuietError` on a hot loop or after `timeout`, and any error that stopped a Manager.
        """
        await self._settle(timeout.total_seconds(), _RETRY_HORIZON)

    async def advance(self, duration: timedelta, /) -> None:
        """Let time pass, with all that falls due in it. On the real control plane this really waits."""
        if duration < timedelta():
            raise ValueError(f"time cannot go back by {-duration}")
        self._burst = 0
        await asyncio.wait([self._failure], timeout=duration.total_seconds())
        await (run_until_blocked() if self._is_virtual else self.settle())
        self._raise_failure()

    async def roll_out(self, workloads: Workloads | None = None, /) -> None:
        """Play the cluster, in which a workload becomes ready. It settles before and after.

        It takes an object, a kind for all its objects, or nothing for all Deployments, ReplicaSets, StatefulSets,
        DaemonSets, Pods, PersistentVolumeClaims and load balancers. For several, it goes on until the operator
        makes or changes no more. A Pod that is terminating ends.
        """
        await self.settle()
        for _ in range(_MOST_ROLLOUTS):
            if not await self._report(workloads, ROLLED_OUT) or isinstance(workloads, Resource):
                return
        raise NeverQuietError(f"the operator still changes its workloads after {_MOST_ROLLOUTS} rollouts")

    async def fail(self, workloads: Workloads, /) -> None:
        """As `roll_out`, but no replica of the workload becomes ready, or the Job or Pod fails."""
        await self.settle()
        await self._report(workloads, FAILED)

    async def finish(self, workloads: Workloads, /) -> None:
        """As `roll_out`, for a Job or a Pod that runs to its end and succeeds."""
        await self.settle()
        await self._report(workloads, FINISHED)

    @contextmanager
    def intercept(self, interceptor: Interceptor, /) -> Iterator[None]:
        """Within the block, call a function, plain or async, with each `Call` before it is sent.

        An `ApiError` that it raises becomes the server's reply, and a `TransportError` a broken connection.
        """
        self._recording.interceptors.append(interceptor)
        try:
            yield
        finally:
            self._recording.interceptors.remove(interceptor)

    async def _report(self, workloads: Workloads | None, statuses: Statuses) -> bool:
        objects = await look_up(self.client, workloads, statuses)
        if wrote := any([await report(self.client, obj, statuses, self.clock.now()) for obj in objects]):
            await self.settle()
        return wrote

    async def _settle(self, timeout: float, horizon: float) -> None:
        loop = asyncio.get_running_loop()
        deadline, poll, self._burst = loop.time() + timeout, _SHORTEST_POLL, 0
        while True:
            activity = await self._look()
            soon = [delay for _, delay in activity.retries if delay <= horizon]
            if not activity.busy and not soon:
                return
            if loop.time() >= deadline:
                doing = activity.busy or [f"{name} is retried" for name, _ in activity.retries]
                raise NeverQuietError(f"the cluster is not quiet after {timeout:g} s: {'; '.join(doing[:5])}")
            await asyncio.sleep(max(min([poll, *soon] if activity.busy else soon), _TICK))
            poll = min(poll * 2, _LONGEST_POLL)

    async def _look(self) -> Activity:
        calls = len(self.calls)
        is_current = await self._backend.watches_are_current()
        await run_until_blocked()
        self._raise_failure()
        activity = activity_of(operator.manager for operator in self._operators)
        if not self._is_virtual:
            # Leases are renewed for ever, and on a busy machine more often than all watches can be checked.
            has_called = any(call.resource != "leases.coordination.k8s.io" for call in self.calls[calls:])
            if not is_current or has_called or self._recording.in_flight:
                activity.busy.append("requests or events are under way")
            activity.busy += activity.interrupted
        return activity

    async def _stop_hot_loops(self, call: Call) -> None:
        # Requests take no virtual time, so a controller that wakes itself would keep the clock still for ever.
        if not call.is_write or not isinstance(self._backend, MemoryBackend):
            return
        now = asyncio.get_running_loop().time()
        self._burst, self._burst_time = self._burst + 1 if now == self._burst_time else 1, now
        if self._burst > min(_BURST_BASE + _BURST_PER_OBJECT * self._backend.store.peak_size, _BURST_CEILING):
            last = "".join(f"\n  {write}" for write in self.writes[-4:])
            self._fail(NeverQuietError(f"a hot loop: {self._burst} writes without a pause, ending in{last}"))
            await asyncio.Future()

    def _user_side(self, backend: Backend) -> Transport:
        return backend

    def _operator_side(self, backend: Backend) -> Transport:
        return backend

    def _random(self) -> Random:
        return Random(self._starts)

    def _manager_ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        if not self._failure.done():
            self._failure.set_result(error)

    def _raise_failure(self) -> None:
        if self._failure.done():
            error = self._failure.result()
            self._failure = asyncio.get_running_loop().create_future()
            raise error

    async def _close(self) -> None:
        await self.stop()
        self._raise_failure()


@attrs.frozen(eq=False)
class _Operator:
    manager: Manager
    task: asyncio.Task[None]
    setup: Operator | Setup
    options: dict[str, Any]


@asynccontextmanager
async def in_memory_cluster(
    *,
    kinds: Sequence[CRDSource] = (),
    garbage_collection: bool = True,
    clock: Clock | None = None,
    name: str = "memory",
) -> AsyncIterator[TestCluster]:
    """An empty cluster in this process, with the event loop on virtual time.

    For a second cluster in one test, pass the first one's `clock`, and a `name`, from which its UIDs derive.
    """
    with virtual_time():
        clock = clock or VirtualClock()
        cluster = TestCluster(MemoryBackend(clock, name=name, garbage_collection=garbage_collection), clock)
        cluster.install(*kinds)
        try:
            yield cluster
        finally:
            await cluster._close()


class _RealCluster(TestCluster):
    def __init__(self, backend: RealBackend) -> None:
        self._real = backend
        super().__init__(backend, SystemClock())

    def _user_side(self, backend: Backend) -> Transport:
        return self._real.for_the_test

    async def _let_operators_clean_up(self, timeout: timedelta) -> None:
        """Delete what the test made while its operators still run, so that they free what they made outside."""
        deadline = asyncio.get_running_loop().time() + timeout.total_seconds()
        for paths in self._real.in_order_of_deletion() if self._operators and timeout else ():
            held = await self._real.delete(paths)
            while held and await self._may_yet_finalize({key for _, key in held}, deadline):
                held = await self._real.still_there(held)
            for path, _ in await self._real.still_there(held):
                log.warning(
                    "no operator released this object in time, so its finalizers are removed", path=path
                )

    async def _may_yet_finalize(self, keys: set[ObjectKey], deadline: float) -> bool:
        loop = asyncio.get_running_loop()
        try:
            await self._settle(deadline - loop.time(), _RETRY_HORIZON)
        except NeverQuietError:
            return False
        states = (each for operator in self._operators for each in operator.manager.snapshot().controllers)
        waiting = (one for each in states for one in each.scheduled + each.backing_off)
        delays = [one.time.total_seconds() for one in waiting if one.key in keys and not one.last_error]
        if not delays or loop.time() + min(delays) > deadline:
            return False
        await asyncio.sleep(min(_LONGEST_POLL, *delays))
        return True


@asynccontextmanager
async def real_cluster(
    control_plane: ControlPlane,
    /,
    *,
    kinds: Sequence[CRDSource] = (),
    teardown_timeout: timedelta = timedelta(seconds=30),
) -> AsyncIterator[TestCluster]:
    """The same on a real control plane, in real time.

    At the end, what was created through it is deleted, and running operators have `teardown_timeout` to finalize
    that. Then they are stopped, and what remains is removed whatever finalizers it has.
    """
    async with AsyncExitStack() as stack:
        backend = RealBackend(control_plane)
        stack.push_async_callback(backend.aclose)
        cluster = _RealCluster(backend)
        stack.push_async_callback(cluster._close)
        stack.push_async_callback(cluster._let_operators_clean_up, teardown_timeout)
        cluster.install(*kinds)
        yield cluster
