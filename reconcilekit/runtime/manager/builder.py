"""Wires a controller in one expression: `manager.controller(Widget).owns(ConfigMap).complete(reconciler)`."""

import inspect
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Generic, Self, TypeVar

from reconcilekit.cache import Cache
from reconcilekit.model import Resource
from reconcilekit.model.kinds import Kind, KindView, R, view_of
from reconcilekit.runtime.controller.controller import Controller, RawSource, raw_source
from reconcilekit.runtime.controller.object_adapter import ObjectAdapter
from reconcilekit.runtime.controller.reconciler import ObjectReconciler, ReconcileFunction, Reconciler
from reconcilekit.runtime.manager.permissions import controller_access
from reconcilekit.runtime.manager.registry import Registry
from reconcilekit.runtime.queue.ratelimit import RateLimiter
from reconcilekit.runtime.sources.handlers import EnqueueOwner, HandlerLike
from reconcilekit.runtime.sources.predicates import PredicateLike
from reconcilekit.runtime.sources.sources import Delivery, KindSource, Source

W = TypeVar("W", bound=Resource)


class Builder(Generic[R]):
    """What `Manager.controller` returns. Nothing is registered until `complete`."""

    def __init__(
        self, registry: Registry, view: KindView[R] | None, name: str | None, predicates: Sequence[Any]
    ) -> None:
        self._registry, self._view, self._name = registry, view, name
        self._own_predicates = predicates
        self._shared_predicates: list[PredicateLike[Any]] = []
        self._watches: list[tuple[Cache, KindView[Any], HandlerLike[Any] | None, Sequence[Any]]] = []
        self._raw_sources: list[Source] = []
        self._owned: list[KindView[Any]] = []

    def owns(
        self, kind: Kind[Any], /, *, predicates: Sequence[PredicateLike[Any]] = (), every_owner: bool = False
    ) -> Self:
        """Reconcile an object when one of this kind that it controls (or, with `every_owner`, owns) changes."""
        if self._view is None:
            raise ValueError("owns() needs an owner; pass its kind to manager.controller(), or use watches()")
        self._owned.append(view_of(kind))
        return self.watches(kind, EnqueueOwner(self._view, every_owner=every_owner), predicates=predicates)

    def watches(
        self,
        kind: Kind[W],
        handler: HandlerLike[W] | None = None,
        /,
        *,
        predicates: Sequence[PredicateLike[W]] = (),
        cache: Cache | None = None,
    ) -> Self:
        """Reconcile the keys that `handler` gives for each event of a kind; by default, the object's own.

        `cache` is another cluster's, if the kind is there.
        """
        self._watches.append((cache or self._registry.cluster.cache, view_of(kind), handler, predicates))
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
    ) -> Controller:
        """Register the controller. What is left as None is the Manager's setting.

        With `warm_up`, a standby already watches and fills its queue, so that it can work at once when elected.
        With `sharded`, a Manager that has shards spreads the keys over its replicas; that is safe only if no
        decision about one key relies on this process's memory of another.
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

        first: list[PredicateLike[Any]] = []
        reconcile: Any = getattr(reconciler, "reconcile", reconciler)
        if isinstance(reconciler, type) or not callable(reconcile):
            raise TypeError(
                f"controller {name} needs a reconciler instance or an async function, not {reconciler!r}"
            )
        if (
            inspect.isroutine(reconcile)
            and not inspect.iscoroutinefunction(reconcile)
            and not _is_lambda(reconcile)
        ):
            raise TypeError(
                f"{reconcile.__qualname__} must be async; if it blocks, decorate it with @in_thread"
            )
        if isinstance(reconciler, ObjectReconciler):
            if view is None:
                raise ValueError("an ObjectReconciler needs a kind; pass it to manager.controller()")
            adapter = ObjectAdapter(reconciler, view, registry.services.clock)
            reconcile, first = adapter.reconcile, [adapter.drops_own_reports] if reconciler.condition else []

        controller = Controller(
            name,
            reconcile,
            services=registry.services,
            client=registry.cluster.client,
            cache=registry.cluster.cache,
            gvk=view.gvk if view else None,
            sources=self._sources(first),
            workers=workers,
            rate_limiter=rate_limiter,
            reconcile_timeout=registry.reconcile_timeout if reconcile_timeout is None else reconcile_timeout,
            shards=registry.shards if sharded else None,
        )
        warm_up = registry.warm_up if warm_up is None else warm_up
        registry.add(controller, needs_leadership=needs_leadership, warm_up=warm_up, sharded=sharded)
        if view:
            registry.access.extend(controller_access(view, self._owned, reconciler))
        return controller

    def _sources(self, first: list[PredicateLike[Any]]) -> list[Source]:
        shared = self._shared_predicates
        sources: list[Source] = [
            KindSource(cache, view, Delivery(handler, [*shared, *predicates]))
            for cache, view, handler, predicates in self._watches
        ]
        if self._view:
            delivery = Delivery(None, [*first, *shared, *self._own_predicates])
            sources.insert(0, KindSource(self._registry.cluster.cache, self._view, delivery))
        return sources + self._raw_sources


def _is_lambda(function: Any) -> bool:
    """A lambda cannot be async, but may return what is."""
    return bool(function.__name__ == "<lambda>")
