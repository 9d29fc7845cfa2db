"""Decides which kinds a replica need cache only in part, and has their shares follow the shards that it holds."""

from typing import Any

from reconcilekit.logs import get_logger
from reconcilekit.model import GroupVersionKind, ObjectKey, Resource
from reconcilekit.model.kinds import KindView
from reconcilekit.runtime.controller.controller import Controller
from reconcilekit.runtime.controller.shard_labels import ShardLabels, share_of
from reconcilekit.runtime.leader.shards import Shards
from reconcilekit.runtime.manager.registry import Registry

log = get_logger(__name__)

_LABELLING_WORKERS = 8


def divisible_kinds(registry: Registry) -> dict[KindView[Any], list[GroupVersionKind]]:
    """Each with the kinds that own it. A kind that anything needs whole, or by two different keys, is left out."""
    cache = registry.cluster.cache
    whole = {view.gvk for one in registry.controllers.values() for view in one.watched_kinds(whole=True)}
    whole |= {gvk for gvk, _ in cache._informers if gvk not in cache._shares}
    primary = {view.gvk for view, owner in registry.sharded_kinds if owner is None}
    owned = {view.gvk for view, owner in registry.sharded_kinds if owner}
    whole |= owned & (primary | {daemon.view.gvk for daemon in registry.daemons.values()})
    views = {view.gvk: view for view, _ in registry.sharded_kinds if view.gvk not in whole}
    return {
        view: [owner for kind, owner in registry.sharded_kinds if owner and kind.gvk == gvk]
        for gvk, view in views.items()
    }


def start_shard_caches(registry: Registry, shards: Shards) -> None:
    cache, client = registry.cluster.cache, registry.cluster.client
    labels = {
        view.gvk: ShardLabels(
            view, owners, cache=cache, client=client.with_options(field_validation="Warn"), shards=shards
        )
        for view, owners in divisible_kinds(registry).items()
    }
    whole = {view.gvk.kind for view, _ in registry.sharded_kinds if view.gvk not in labels}
    log.info("caching shares", of=[gvk.kind for gvk in labels], cached_whole=sorted(whole))

    def follow_shards() -> None:
        for gvk in labels:
            cache._hold_share(gvk, share_of(shards))

    def amend(obj: Resource, key: ObjectKey) -> None:
        if of_kind := labels.get(obj.gvk):
            of_kind.amend(obj, key)

    follow_shards()
    shards.on_held.append(follow_shards)
    cache._session.amend = amend
    for gvk, of_kind in labels.items():
        controller = Controller(
            f"shard-labels-{gvk.group_kind.lower()}",
            of_kind.reconcile,
            services=registry.services,
            client=client,
            cache=cache,
            sources=[of_kind],
            workers=_LABELLING_WORKERS,
        )
        registry.add(controller, needs_leadership=False, warm_up=False, sharded=False)
