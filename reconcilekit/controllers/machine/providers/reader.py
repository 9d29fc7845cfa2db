"""How a reconciler reads providers' objects: from the cache, watched from first use, and never wrongly absent."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Any

from reconcilekit import (
    Cache,
    Client,
    Controller,
    GroupVersionKind,
    KindNotServedError,
    ObjectKey,
    Reader,
    Unstructured,
    current_reconcile,
)
from reconcilekit.controllers.machine.api import ContractReference
from reconcilekit.controllers.machine.providers.references import (
    CRD_KIND,
    CRDS,
    ObjectTracker,
    ProviderKind,
    find_kind,
)
from reconcilekit.controllers.machine.rules.contract import CONTRACTS, Provided, contract_of
from reconcilekit.model import Json


def _never_empty(schema: Json, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if schema.get("minItems") or schema.get("minProperties"):
        yield path
    for key, inner in schema.get("properties", {}).items():
        yield from _never_empty(inner, (*path, key))


class ProviderObjects:
    """Until it has joined a controller, it reads through the client alone and watches nothing."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._api_reader: Reader = client
        self._joined: tuple[Cache, Controller, ObjectTracker] | None = None
        self._crd_names: dict[tuple[str, str], str] = {}
        self._waiting_for_a_crd: dict[ObjectKey, None] = {}
        self._refusing_empty: dict[GroupVersionKind, tuple[str, set[tuple[str, ...]]]] = {}

    def join(self, cache: Cache, api_reader: Reader, controller: Controller) -> None:
        self._api_reader, self._joined = api_reader, (cache, controller, ObjectTracker(controller))
        controller.watch(CRDS, self._stop_waiting)

    async def kind(self, group: str, kind: str) -> ProviderKind:
        """Raises `KindNotServedError`, and then has the running reconcile repeated when a CRD changes."""
        name = self._crd_names.get((group, kind))
        crd = await self._client.find(CRDS, name) if name else None
        if crd and (kept := contract_of(crd.metadata.labels)):
            return ProviderKind(GroupVersionKind(group, kept[1], kind), kept[0], crd.metadata.name)
        try:
            found = await find_kind(self._client, group, kind)
        except KindNotServedError:
            if running := current_reconcile():
                self._waiting_for_a_crd[running.key] = None
            raise
        self._crd_names[group, kind] = found.crd_name
        return found

    async def contract_at(self, gvk: GroupVersionKind) -> str:
        """The contract that a kind keeps in this version, which need not be its newest."""
        kind = await self.kind(gvk.group, gvk.kind)
        labels = (await self._client.get(CRDS, kind.crd_name)).metadata.labels
        kept = (
            one for one in CONTRACTS if gvk.version in labels.get(f"cluster.x-k8s.io/{one}", "").split("_")
        )
        return next(kept, kind.contract)

    async def refuses_empty(self, gvk: GroupVersionKind, path: Sequence[str]) -> bool:
        """Whether the kind's CRD refuses an empty list or map in this field. It is read once for each change."""
        name = (await self.kind(gvk.group, gvk.kind)).crd_name
        version = (await self._client.get(CRDS, name)).metadata.resource_version
        if gvk not in self._refusing_empty or self._refusing_empty[gvk][0] != version:
            crd = await self._api_reader.get(CRD_KIND, name)
            schemas = {one["name"]: one["schema"]["openAPIV3Schema"] for one in crd["spec"]["versions"]}
            self._refusing_empty[gvk] = version, set(_never_empty(schemas.get(gvk.version, {})))
        return tuple(path) in self._refusing_empty[gvk][1]

    async def find(
        self, reference: ContractReference, namespace: str, *, handler: Any = None
    ) -> Provided | None:
        """The object of a reference. From now on, `handler` gets the events of its kind."""
        kind = await self.kind(reference.api_group, reference.kind)
        obj = await self.find_as(
            kind.gvk, ObjectKey(namespace=namespace, name=reference.name), handler=handler
        )
        return Provided(obj, kind.contract) if obj else None

    async def find_as(
        self, gvk: GroupVersionKind, key: ObjectKey, *, handler: Any = None
    ) -> Unstructured | None:
        await self.follow(gvk, handler)
        # Callers act on absence, by moving on with a deletion or by creating, so a late cache must not fake it.
        return await self._client.find(gvk, key) or await self._api_reader.find(gvk, key)

    async def follow(self, gvk: GroupVersionKind, handler: Any = None) -> None:
        """Have the kind cached, and its events handled."""
        if self._joined is None:
            return
        cache, controller, tracker = self._joined
        await self._client.discover(gvk)
        cache.informer(gvk)
        if handler and tracker.watch(gvk, handler):
            # Sources start in order. Once this one has, the watch cannot miss a deletion that the caller asks for.
            started = asyncio.Event()
            controller.source(lambda _: started.set())
            await started.wait()

    def _stop_waiting(self, _: object) -> list[ObjectKey]:
        waiting, self._waiting_for_a_crd = self._waiting_for_a_crd, {}
        return list(waiting)
