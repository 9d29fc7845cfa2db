"""Rewrites the objects of a CRD in its storage version, so that its older versions can be removed."""

import asyncio
from contextlib import suppress
from functools import partial

from reconcilekit.client import ApiError, Client, MergePatch, NotFoundError, retry_on_conflict
from reconcilekit.errors import Error
from reconcilekit.model import GroupVersionKind, Json, ObjectKey, Unstructured, metadata_only

_CRD = GroupVersionKind("apiextensions.k8s.io", "v1", "CustomResourceDefinition")
# Each API server learns of a new storage version on its own. Kubernetes allows them this long for a new CRD.
_SECONDS_TO_SPREAD = 5
_AT_ONCE = 8
_FAILURES_SHOWN = 5


class MigrationError(Error):
    """Some objects may still be stored in an older version, so `storedVersions` was left as it was."""


async def migrate_stored_versions(client: Client, crd_name: str, /) -> int:
    """Have each object of a CRD stored in the storage version, then trim the CRD's `status.storedVersions` to it.

    It returns the number of objects that were rewritten. Their content stays as it is, and it is safe to repeat.
    """
    if client._namespace:
        raise ValueError("a migration must reach every namespace, and this client is fixed to one")
    client = client.uncached()
    crd = await client.get(_CRD, crd_name)
    spec, stored = crd["spec"], crd.get("status", "storedVersions", default=[])
    storage = next(one["name"] for one in spec["versions"] if one["storage"])
    served = [one["name"] for one in spec["versions"] if one["served"]]
    if not served:
        raise MigrationError(f"{crd_name} serves no version, so its objects cannot be read; serve {storage}")
    if stored != [storage]:
        await asyncio.sleep(_SECONDS_TO_SPREAD)
    kind = GroupVersionKind(spec["group"], storage if storage in served else served[0], spec["names"]["kind"])
    # The metadata alone, since the objects of a kind may not fit into memory together.
    keys = [obj.key for obj in await client.list(metadata_only(kind))]
    kept = {kind.api_version, *(f"{kind.group}/{name}" for name in served if name not in stored)}
    rewritten, failures = 0, list[str]()

    async def work() -> None:
        nonlocal rewritten
        while keys:
            key = keys.pop()
            try:
                is_rewritten = await retry_on_conflict(partial(_rewrite, client, kind, key, kept))
            except ApiError as error:
                failures.append(f"{key}: {error}")
            else:
                rewritten += is_rewritten

    workers = [asyncio.create_task(work()) for _ in range(_AT_ONCE)]
    try:
        await asyncio.gather(*workers)
    finally:
        keys.clear()
        await asyncio.wait(workers)
    if failures:
        shown = "; ".join(sorted(failures)[:_FAILURES_SHOWN])
        raise MigrationError(
            f"{len(failures)} of the {crd_name} could not be rewritten; mend them and repeat: {shown}"
        )
    if stored != [storage]:
        await retry_on_conflict(lambda: _trim(client, crd, storage))
    return rewritten


async def _rewrite(client: Client, kind: GroupVersionKind, key: ObjectKey, kept: set[str]) -> bool:
    """The server stores the result of even an empty patch, if its encoding differs from what it has."""
    with suppress(NotFoundError):
        obj = await client.get(metadata_only(kind), key)
        version, entries = obj.metadata.resource_version, obj.to_dict()["metadata"].get("managedFields") or []
        metadata: Json = {"resourceVersion": version}
        # An entry in a version that the CRD no longer has makes every later apply fail.
        if any(entry["apiVersion"] not in kept for entry in entries):
            moved = {"apiVersion": kind.api_version}
            metadata["managedFields"] = [one if one["apiVersion"] in kept else one | moved for one in entries]
        written = await client.patch(
            Unstructured(kind, metadata=obj.metadata), MergePatch({"metadata": metadata})
        )
        return written.metadata.resource_version != version
    return False


async def _trim(client: Client, before: Unstructured, storage: str) -> None:
    crd = await client.get(_CRD, before.key)
    if (crd.metadata.uid, crd.metadata.generation) != (before.metadata.uid, before.metadata.generation):
        raise MigrationError(f"the CRD {before.metadata.name} was changed during the migration; repeat it")
    crd["status"]["storedVersions"] = [storage]
    await client.patch_status(crd)
