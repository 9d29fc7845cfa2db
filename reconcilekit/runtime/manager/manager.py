"""The Manager: it holds what controllers share, and is where a program registers everything."""

import argparse
import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from datetime import timedelta
from random import Random, SystemRandom
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from prometheus_client import CollectorRegistry

from reconcilekit.cache.informer import SYNC_TIMEOUT
from reconcilekit.client import Connection
from reconcilekit.client.field_managers import FieldManagers
from reconcilekit.clock import Clock, SystemClock
from reconcilekit.metrics import Metrics
from reconcilekit.model import GroupVersionKind, ObjectKey
from reconcilekit.model.kinds import Kind, R, view_of
from reconcilekit.runtime.cluster.cluster import Cluster
from reconcilekit.runtime.controller.daemon import Daemon
from reconcilekit.runtime.events.recorder import EventRecorder, SinkRecorder
from reconcilekit.runtime.events.sink import EventSink
from reconcilekit.runtime.leader.settings import LeaderElection
from reconcilekit.runtime.leader.shards import Shards
from reconcilekit.runtime.manager.builder import Builder, require_async
from reconcilekit.runtime.manager.description import Description, Server
from reconcilekit.runtime.manager.lifecycle import Lifecycle
from reconcilekit.runtime.manager.permissions import READ, Access, declared_access
from reconcilekit.runtime.manager.registry import Registry
from reconcilekit.runtime.manager.runner import Runner
from reconcilekit.runtime.manager.shard_caches import divisible_kinds
from reconcilekit.runtime.manager.stages import Runnable, RunnableFunction
from reconcilekit.runtime.services import Services
from reconcilekit.runtime.serving.endpoints import Address, Endpoints, RouteHandler, parse_address
from reconcilekit.runtime.serving.probes import Check
from reconcilekit.runtime.snapshot import Snapshot
from reconcilekit.runtime.sources.predicates import PredicateLike
from reconcilekit.tasks import forever, in_background

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient
    from opentelemetry.trace import TracerProvider


T = TypeVar("T")

# Each is a Lease that is written every retry period.
_MOST_SHARDS = 256


class Manager:
    """Runs controllers against one cluster. Making it and registering with it does no I/O.

    `name`, by default the script's, is the field manager of its writes. A controller applies as `NAME/CONTROLLER`,
    and takes over what was applied as `former_name`.

    `namespaces` limits its cache. `workers` (or `workers_by_kind`, by
    `Kind.group`), `reconcile_timeout` and `warm_up` are the defaults of its controllers. It fails if a kind is
    not loaded within `cache_sync_timeout`, or if a stop takes over `shutdown_grace_period` (None: no limit).

    With `shards`, which needs `leader_election`, the keys of sharded controllers are spread over all replicas.
    With `shard_caches` too, each replica caches only its own shards' objects and their children.

    Its servers are off unless given an address such as `":8080"`. `debug_route` adds `/debug/controllers` to the
    metrics server.

    With `dry_run`, its clients store nothing and log what they would have changed, and it takes no Lease.
    With OpenTelemetry's `tracer_provider`, each reconcile is a trace.
    """

    def __init__(
        self,
        connection: Connection = None,
        /,
        *,
        name: str | None = None,
        former_name: str | None = None,
        namespaces: Sequence[str] = (),
        leader_election: LeaderElection | None = None,
        shards: int | None = None,
        shard_caches: bool = False,
        metrics_bind_address: str | None = None,
        health_probe_bind_address: str | None = None,
        debug_route: bool = False,
        dry_run: bool = False,
        tracer_provider: "TracerProvider | None" = None,
        workers: int = 1,
        workers_by_kind: Mapping[str, int] | None = None,
        reconcile_timeout: timedelta | None = None,
        warm_up: bool = False,
        cache_sync_timeout: timedelta = SYNC_TIMEOUT,
        shutdown_grace_period: timedelta | None = timedelta(seconds=30),
        clock: Clock | None = None,
        random: Random | None = None,
        flags: argparse.Namespace | None = None,
    ) -> None:
        if shard_caches and not shards:
            raise ValueError("shard caches need shards; pass --shards, or shards=")
        if dry_run:
            leader_election = shards = None
        field_managers = FieldManagers.of(name, former_name)
        self.name = field_managers.name
        self.clock: Clock = clock or SystemClock()
        self.random = random or SystemRandom()
        self.registry = CollectorRegistry()
        """What `/metrics` serves. Pass it as `registry=` to a prometheus-client metric of your own."""
        self.flags = flags or argparse.Namespace()
        """The command line, under `run()`."""
        self.elected = asyncio.Event()
        """Set once this replica leads. Without leader election, it does as soon as it has started."""
        self.started = asyncio.Event()
        """Set once its servers listen and its client can be used."""
        self.resources = AsyncExitStack()
        """What `enter_async_context` has entered."""
        self.services = Services(
            clock=self.clock,
            random=self.random,
            metrics=Metrics(self.registry),
            field_managers=field_managers,
            cache_sync_timeout=cache_sync_timeout,
            dry_run=dry_run,
            tracer_provider=tracer_provider,
            check_leadership=lambda: self._runner.check_leadership(),
        )
        """What it shares with its clusters, controllers and webhooks."""
        self._endpoints = Endpoints(
            metrics_address=parse_address(metrics_bind_address),
            probe_address=parse_address(health_probe_bind_address),
            debug_route=debug_route,
        )
        if debug_route and not self._endpoints.metrics_address:
            raise ValueError("the debug route is on the metrics server, so that needs an address")
        unlimited = shutdown_grace_period is None or shutdown_grace_period < timedelta(0)
        self._lifecycle = Lifecycle(None if unlimited else shutdown_grace_period)

        home = Cluster(self, connection, namespaces=namespaces)
        self.cache = home.cache
        self.client = home.client
        """Reads from the cache, and writes to the server."""
        self.api_reader = home.api_reader
        """Reads from the server, past the cache."""
        self._events = EventSink(self.client.with_options(field_validation="Warn"), self.random)
        if shards is not None and not (leader_election and 1 <= shards <= _MOST_SHARDS):
            raise ValueError(f"shards must be from 1 to {_MOST_SHARDS}, and need leader election")
        self._registered = Registry(
            services=self.services,
            cluster=home,
            lifecycle=self._lifecycle,
            elected=self.elected,
            shards=Shards(shards) if shards else None,
            workers=workers,
            workers_by_kind=dict(workers_by_kind or {}),
            reconcile_timeout=reconcile_timeout,
            warm_up=warm_up,
        )
        self._runner = Runner(
            self._registered,
            endpoints=self._endpoints,
            metrics=self.registry,
            events=self._events,
            election=leader_election,
            shard_caches=shard_caches and not dry_run,
            resources=self.resources,
            started=self.started,
        )

    def controller(
        self,
        kind: Kind[R] | None = None,
        /,
        *,
        name: str | None = None,
        predicates: Sequence[PredicateLike[R]] = (),
    ) -> Builder[R]:
        """Begin a controller that reconciles each object of `kind` whose event passes `predicates`.

        Its name, which is the kind in lower case by default, must be unique in this Manager.
        """
        if kind is None and predicates:
            raise ValueError("predicates are for the controller's own kind; without one, use filter()")
        return Builder(self._registered, None if kind is None else view_of(kind), name, predicates)

    def daemon(
        self,
        kind: Kind[R],
        function: Callable[[R], Awaitable[object]],
        /,
        *,
        name: str | None = None,
        predicates: Sequence[PredicateLike[R]] = (),
    ) -> None:
        """Keep one task, `function(obj)`, for each object that passes `predicates`, on the leader or shard holder.

        It is started again with a growing delay if it raises, and afresh when the object's generation changes. It
        is cancelled when the object stops matching or its deletion begins.
        """
        require_async(function)
        view, registered = view_of(kind), self._registered
        name = name or f"{view.gvk.kind}-{getattr(function, '__name__', 'daemon').strip('<>')}".lower()
        registered.add_daemon(
            Daemon(
                name,
                view,
                function,
                predicates,
                cache=self.cache,
                services=self.services,
                shards=registered.shards,
            )
        )

    def add(self, runnable: Runnable | RunnableFunction, /, *, needs_leadership: bool = True) -> None:
        """Run something beside the controllers, once the caches have synced. If it raises, the Manager stops."""
        self._lifecycle.check_not_stopping()
        stage = self._lifecycle.leaders if needs_leadership else self._lifecycle.others
        stage.add(runnable.run if isinstance(runnable, Runnable) else runnable)

    def permit(
        self, kind: Kind[Any] | str, /, *verbs: str, subresource: str = "", namespace: str | None = None
    ) -> None:
        """Declare a permission for `reconcilekit manifests`, beyond those that it derives from the wiring.

        A resource with no class is written as for kubectl: `"deployments.apps"`, `"*.example.com"`. By default a
        namespaced kind is permitted wherever the Manager watches; `namespace=""` is the whole cluster.
        """
        self._registered.access.append(declared_access(kind, verbs, subresource, namespace))

    def add_cluster(self, connection: Connection, /, *, namespaces: Sequence[str] = ()) -> Cluster:
        """Connect to a further cluster. Watch it by passing its `cache` to a builder's `watches`."""
        self._lifecycle.check_not_stopping()
        cluster = Cluster(self, connection, namespaces=namespaces)
        self._runner.clusters.append(cluster)

        async def keep_running() -> None:
            async with cluster.running():
                await forever()

        self._lifecycle.caches.add(keep_running)
        return cluster

    def event_recorder(
        self, name: str | None = None, /, *, api: Literal["events.k8s.io/v1", "v1"] = "events.k8s.io/v1"
    ) -> EventRecorder:
        """A recorder that reports as `name`, by default the Manager's."""
        if api not in ("events.k8s.io/v1", "v1"):
            raise ValueError(f"Events are in events.k8s.io/v1 and in v1, not in {api!r}")
        self.permit(GroupVersionKind.parse(api, "Event"), "create", "patch")
        return SinkRecorder(self._events, name or self.name, self.clock, core_api=api == "v1")

    def add_health_check(self, name: str, check: Check, /) -> None:
        """Add to `/healthz`. A check, async or not, fails by raising or by returning False."""
        self._before_start().health.add(name, check)

    def add_ready_check(self, name: str, check: Check, /) -> None:
        """Add to `/readyz`; see `add_health_check`."""
        self._before_start().readiness.add(name, check)

    def add_route(self, path: str, handler: RouteHandler, /, *, method: str = "GET") -> None:
        """Serve an aiohttp handler on the metrics server."""
        routes = self._before_start().routes
        if path == "/metrics" or (method, path) in routes:
            raise ValueError(f"{method} {path} is served already")
        routes[method, path] = handler

    def secure_metrics(self, ssl_context: ssl.SSLContext, /, *, authorize: bool = True) -> None:
        """Use TLS on the metrics server, and admit only bearer tokens that RBAC allows the path."""
        endpoints = self._before_start()
        endpoints.ssl_context, endpoints.authorize = ssl_context, authorize
        if authorize:
            self.permit("tokenreviews.authentication.k8s.io", "create", namespace="")
            self.permit("subjectaccessreviews.authorization.k8s.io", "create", namespace="")

    def set_webhook_server(self, server: Server, /) -> None:
        """Have a server listen while the Manager runs. `WebhookServer.of(manager)` calls this."""
        self._before_start()
        if self._runner.webhooks:
            raise ValueError(
                "this Manager has a webhook server already; get it with WebhookServer.of(manager)"
            )
        self._runner.webhooks = server

    @property
    def metrics_address(self) -> Address | None:
        """The metrics server's host and port; while running, the port that it really got."""
        return self._endpoints.metrics_address

    @property
    def health_probe_address(self) -> Address | None:
        """As `metrics_address`, for the probes."""
        return self._endpoints.probe_address

    @property
    def leader_lease(self) -> ObjectKey | None:
        """The Lease that the replicas compete for; None without an election, and before the Manager runs."""
        return self._runner.leadership.lease if self._runner.leadership else None

    async def enter_async_context(self, context: AbstractAsyncContextManager[T], /) -> T:
        """Enter a context now, and leave it once the controllers have stopped."""
        return await self.resources.enter_async_context(context)

    async def api_client(self, *, websocket: bool = False) -> "ApiClient":
        """A kubernetes-asyncio client for the caller to close; see `Cluster.api_client`."""
        return await self._runner.clusters[0].api_client(websocket=websocket)

    def check_synced(self) -> None:
        """A readiness check: raises while the caches load, and while the server refuses a kind that is needed."""
        self._runner.check_synced()

    def describe(self) -> Description:
        """What has been registered so far, and the permissions that it takes."""
        registered = self._registered
        watched = [
            view for controller in registered.controllers.values() for view in controller.watched_kinds()
        ]
        watched += [view_of(gvk) for gvk, _ in self.cache._informers]
        labelled = divisible_kinds(registered) if self._runner.shard_caches else {}
        return Description(
            started=self._runner.has_run,
            leader_election=self._runner.election,
            shards=registered.shards.count if registered.shards else None,
            shutdown_grace_period=self._lifecycle.grace_period,
            webhook_server=self._runner.webhooks,
            access=[
                *registered.access,
                *(Access(view, READ, as_cached=True) for view in watched),
                *(Access(view, ["patch"], as_cached=True) for view in labelled),
            ],
            cache_settings=self.cache._settings,
        )

    def snapshot(self) -> Snapshot:
        """What each controller and informer is doing now."""
        return self._runner.snapshot()

    async def run(self) -> None:
        """Run until cancelled or until a part fails, and then stop in order. The first failure is raised."""
        await self._runner.run()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """Run in a task of its own for as long as the block lasts. A failure interrupts the block.

        The block begins once the servers listen and the client can be used; it does not wait for the election.
        """
        async with in_background(self.run):
            await self.started.wait()
            yield self

    async def aclose(self) -> None:
        """Close its resources and connections. `run` does that, so this is for a Manager that will not run."""
        await self._runner.aclose()

    def _before_start(self) -> Endpoints:
        if self._runner.has_run:
            raise RuntimeError("checks, routes and webhooks must be added before the Manager starts")
        return self._endpoints
