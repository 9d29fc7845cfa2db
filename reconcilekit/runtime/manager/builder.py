"""Wires a controller in one expression: `manager.controller(Widget).owns(ConfigMap).complete(reconciler)`."""

import inspect
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, Generic, NamedTuple, Self, TypeVar

from reconcilekit.cache import Cache
from reconcilekit.model import Resource
from reconcilekit.model.kinds import Kind, KindView, R, view_of
from reconcilekit.reconcile.outcome import Request, Result
from reconcilekit.runtime.controller.controller import Controller, RawSource, raw_source
from reconcilekit.runtime.controller.external import ExternalReconciler, is_more_than_an_intent
from reconcilekit.runtime.controller.object_adapter import ObjectAdapter
from reconcilekit.runtime.controller.outcomes import Polling
from reconcilekit.runtime.controller.reconciler import (
    ObjectReconciler,
    ReconcileFunction,
    Reconciler,
    RelatedObjects,
    with_scope,
)
from reconcilekit.runtime.controller.stranded import StrandedSource
from reconcilekit.runtime.events.recorder import dry_run_events
from reconcilekit.runtime.manager.permissions import controller_access
from reconcilekit.runtime.manager.registry import Registry
from reconcilekit.runtime.queue.ratelimit import RateLimiter
from reconcilekit.runtime.sources.delivery import Delivery
from reconcilekit.runtime.sources.handlers import EnqueueOwner, HandlerLike
from reconcilekit.runtime.sources.predicates import Predicate, PredicateLike, all_of
from reconcilekit.runtime.sources.sources import KindSource, Source
from reconcilekit.toolkit.references import References

W = TypeVar("W", bound=Resource)


class _Watch(NamedTuple):
    cache: Cache
    view: KindView[Any]
    handler: HandlerLike[Any] | None
    predicates: Sequence[PredicateLike[Any]]
    optional: bool
    is_by_controller: bool = False


class Builder(Generic[R]):
    """What `Manager.controller` returns. Nothing is registered until `complete`."""

    def __init__(
        self, registry: Registry, view: KindView[R] | None, name: str | None, predicates: Sequence[Any]
    ) -> None:
        self._registry, self._view, self._name = registry, view, name
        self._own_predicates = predicates
        self._shared_predicates: list[PredicateLike[Any]] = []
        self._watches: list[_Watch] = []
        self._raw_sources: list[Source] = []
        self._owned: list[KindView[Any]] = []
        self._needed: dict[KindView[Any], bool] = {}
        self._interval: timedelta | None = None

    def owns(
        self,
        kind: Kind[Any],
        /,
        *more_kinds: Kind[Any],
        predicates: Sequence[PredicateLike[Any]] = (),
        every_owner: bool = False,
        optional: bool = False,
    ) -> Self:
        """Reconcile an object when one of these kinds that it controls (or, with `every_owner`, owns) changes."""
        if self._view is None:
            raise ValueError("owns() needs an owner; pass its kind to manager.controller(), or use watches()")
        handler = EnqueueOwner(self._view, every_owner=every_owner)
        cache = self._registry.cluster.cache
        for view in map(view_of, (kind, *more_kinds)):
            self._owned.append(view)
            self._watches.append(_Watch(cache, view, handler, predicates, optional, not every_owner))
        return self

    def needs(self, *kinds: Kind[Any], optional: bool = False) -> Self:
        """Let an `ObjectReconciler` ask for objects of these kinds with `need`, and wake it when they change."""
        self._needed |= dict.fromkeys(map(view_of, kinds), optional)
        return self

    def watches(
        self,
        kind: Kind[W],
        handler: HandlerLike[W] | None = None,
        /,
        *,
        predicates: Sequence[PredicateLike[W]] = (),
        cache: Cache | None = None,
        optional: bool = False,
    ) -> Self:
        """Reconcile the keys that `handler` gives for each event of a kind; by default, the object's own.

        `cache` is another cluster's, if the kind is there. An `optional` kind delays nothing while its CRD is
        missing, and is watched once that is installed.
        """
        cache = cache or self._registry.cluster.cache
        self._watches.append(_Watch(cache, view_of(kind), handler, predicates, optional))
        return self

    def every(self, interval: timedelta, /) -> Self:
        """Reconcile each object at least this often, also while it fails."""
        if self._view is None:
            raise ValueError("every() needs a kind; pass it to manager.controller()")
        self._interval = _checked_interval(interval)
        return self

    def source(
        self,
        source: RawSource,
        handler: HandlerLike[Any] | None = None,
        /,
        *,
        predicates: Sequence[PredicateLike[Any]] = (),
    ) -> Self:
        """Reconcile for reasons outside the cluster. If the source raises, the Manager stops.

        An async iterable, such as a `Channel`, yields keys, which are queued, or objects, which go through
        `predicates` and `handler` as generic events. A function is given the queue, and must return promptly.
        """
        self._raw_sources.append(raw_source(source, handler, predicates))
        return self

    def filter(self, *predicates: PredicateLike[Any]) -> Self:
        """Add predicates that the events of every watched kind must pass, before those of the watch itself."""
        self._shared_predicates += predicates
        return self

    def complete(
        self,
        reconciler: ObjectReconciler[R] | Reconciler | ReconcileFunction,
        /,
        *,
        workers: int | None = None,
        rate_limiter: RateLimiter | None = None,
        reconcile_timeout: timedelta | None = None,
        needs_leadership: bool = True,
        warm_up: bool | None = None,
        sharded: bool = False,
        wake_on_own_writes: bool = True,
    ) -> Controller:
        """Register the controller. What is left as None is the Manager's setting.

        With `warm_up`, a standby already watches and fills its queue, so that it can work at once when elected.
        With `sharded`, a Manager that has shards spreads the keys over its replicas; that is safe only if no
        decision about one key relies on this process's memory of another. With `wake_on_own_writes=False`,
        a run that succeeds is not followed by another for the events of its own writes.
        """
        registry, view = self._registry, self._view
        name = self._name or (view.gvk.kind.lower() if view else None)
        if name is None:
            raise ValueError("a controller needs a kind or a name; pass one to manager.controller()")
        if view is None and not self._watches and not self._raw_sources:
            raise ValueError(f"controller {name} has nothing to react to; add watches() or source()")
        if name in registry.controllers:
            raise ValueError(
                f"there is a controller called {name} already; pass name= to manager.controller(), "
                "or set `name` in a subclass of a packaged controller"
            )
        if workers is None:
            workers = registry.workers_by_kind.get(view.gvk.group_kind if view else "", registry.workers)
        if sharded and not needs_leadership:
            raise ValueError(
                f"controller {name} cannot both be sharded and reconcile every key on every replica"
            )
        if workers < 1:
            raise ValueError(f"controller {name} needs at least one worker, not {workers}")

        if isinstance(reconciler, RelatedObjects):
            for kind in reconciler.owned_kinds:
                if view_of(kind) not in self._owned:
                    self.owns(kind)
            self._needed = dict.fromkeys(map(view_of, reconciler.needed_kinds), False) | self._needed

        reconcile, adapter, interval = _function_of(reconciler, name), None, self._interval
        references, shards = References(list(self._needed)), registry.shards if sharded else None
        if isinstance(reconciler, ObjectReconciler):
            if view is None:
                raise ValueError("an ObjectReconciler needs a kind; pass it to manager.controller()")
            adapter = ObjectAdapter(
                reconciler,
                view,
                controller=name,
                clock=registry.services.clock,
                references=references,
            )
            reconcile = adapter.reconcile
            interval = interval or (None if reconciler.poll is None else _checked_interval(reconciler.poll))
        if isinstance(reconciler, RelatedObjects):
            reconcile = with_scope(reconcile, self._owned, references)
        elif self._needed:
            raise TypeError(f"needs() is for an ObjectReconciler; controller {name} can use watches()")

        if getattr(getattr(reconciler, "client", None), "dry_run", False) is True:
            reconcile = partial(_without_events, reconcile)

        controller = Controller(
            name,
            reconcile,
            services=registry.services,
            client=registry.cluster.client,
            cache=registry.cluster.cache,
            gvk=view.gvk if view else None,
            sources=self._sources(
                adapter,
                references,
                stores_intents=isinstance(reconciler, ExternalReconciler),
                divides=sharded and not registry.cluster.cache._started.is_set(),
            ),
            workers=workers,
            rate_limiter=rate_limiter,
            reconcile_timeout=registry.reconcile_timeout if reconcile_timeout is None else reconcile_timeout,
            shards=shards,
            polling=Polling(interval, partial(registry.cluster.cache._holds, view))
            if interval and view
            else None,
            wake_on_own_writes=wake_on_own_writes,
        )
        if shards:
            shards.on_close.append(lambda: references.forget_unless(shards.admits))
        warm_up = registry.warm_up if warm_up is None else warm_up
        registry.add(controller, needs_leadership=needs_leadership, warm_up=warm_up, sharded=sharded)
        if view:
            registry.access.extend(controller_access(view, self._owned, reconciler))
        return controller

    def _sources(
        self,
        adapter: ObjectAdapter[Any] | None,
        references: References,
        *,
        divides: bool,
        stores_intents: bool,
    ) -> list[Source]:
        shared, home = self._shared_predicates, self._registry.cluster.cache
        sources: list[Source] = []
        if self._view:
            own = [*shared, *self._own_predicates]
            own += [Predicate(update=is_more_than_an_intent)] if stores_intents else []
            own = [adapter.overruling(all_of(*own))] if adapter and own else own
            sources.append(KindSource(home, self._view, Delivery(None, own), only_own_shards=divides))
            self._registry.sharded_kinds.extend([(self._view, None)] if divides else [])
            if adapter and adapter.has_finalizer:
                sources.append(StrandedSource(home, self._view.gvk, adapter))
        for cache, view, handler, predicates, optional, is_by_controller in self._watches:
            follows_owner = divides and is_by_controller
            if follows_owner and self._view:
                self._registry.sharded_kinds.append((view, self._view.gvk))
            delivery = Delivery(handler, [*shared, *predicates])
            sources.append(
                KindSource(cache, view, delivery, optional=optional, only_own_shards=follows_owner)
            )
        for view, optional in self._needed.items():
            sources.append(
                KindSource(
                    home, view, keys_for=partial(references.dependents_of, view.gvk), optional=optional
                )
            )
        return sources + self._raw_sources


async def _without_events(reconcile: ReconcileFunction, request: Request) -> Result | None:
    with dry_run_events():
        return await reconcile(request)


def _checked_interval(interval: timedelta) -> timedelta:
    if not isinstance(interval, timedelta):
        raise TypeError(f"an interval is a timedelta, not {interval!r}")
    if interval <= timedelta(0):
        raise ValueError(f"an interval must be positive, not {interval}")
    return interval


def _function_of(reconciler: object, name: str) -> ReconcileFunction:
    reconcile: ReconcileFunction = getattr(reconciler, "reconcile", reconciler)  # type: ignore[arg-type]
    if isinstance(reconciler, type) or not callable(reconcile):
        raise TypeError(
            f"controller {name} needs a reconciler instance or an async function, not {reconciler!r}"
        )
    require_async(reconcile)
    return reconcile


def require_async(function: Callable[..., object]) -> None:
    # A lambda cannot be async, but may return what is.
    if (
        inspect.isroutine(function)
        and not inspect.iscoroutinefunction(function)
        and function.__name__ != "<lambda>"
    ):
        raise TypeError(f"{function.__qualname__} must be async; if it blocks, decorate it with @in_thread")
