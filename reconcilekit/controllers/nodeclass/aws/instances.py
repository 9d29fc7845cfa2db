"""Looks instances up for a whole fleet with a few calls."""

import asyncio
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from reconcilekit.controllers.nodeclass.aws.memo import Memo, Memos
from reconcilekit.controllers.nodeclass.aws.queries import Filter, any_of, tag_filters
from reconcilekit.controllers.nodeclass.paging import all_pages
from reconcilekit.controllers.nodeclass.protocols import Record
from reconcilekit.toolkit import expiring

_NOT_TERMINATED = ("pending", "running", "shutting-down", "stopping", "stopped")
_LIFETIME = timedelta(minutes=1)
_GATHERING = timedelta(milliseconds=100)
_MOST_FILTER_VALUES = 200
_BATCHES_BEFORE_LISTING = 10


class _Batch:
    def __init__(self) -> None:
        self.fresh_by_id: dict[str, bool] = {}
        self.call = Memo[dict[str, Record]]({})


class Instances:
    """Look-ups that come together share a call. When calls pile up, one listing of the cluster serves the rest.

    Absence is never remembered: EC2 lists a new instance some time after it has launched it.
    """

    def __init__(self, ec2: Any, cluster_name: str, memos: Memos) -> None:
        self._ec2, self._cluster_name = ec2, cluster_name
        self._known = memos.lasting(_LIFETIME).answers
        self._listing: Memo[None] = memos.lasting(_LIFETIME)
        self._recent = expiring(_LIFETIME)
        self._gathering = _Batch()

    async def get(self, instance_id: str, /, *, fresh: bool = False) -> Record | None:
        known: Record | None = None if fresh else self._known.get(instance_id)
        if known:
            return known
        batch = self._gathering
        batch.fresh_by_id[instance_id] = fresh or batch.fresh_by_id.get(instance_id, False)
        return (await batch.call.get(None, lambda: self._send(batch))).get(instance_id)

    async def tagged(self, tags: Mapping[str, str], /) -> list[Record]:
        """Always from EC2. What it finds serves later look-ups."""
        return list((await self._describe(tag_filters(tags))).values())

    async def _send(self, batch: _Batch) -> dict[str, Record]:
        await asyncio.sleep(_GATHERING.total_seconds())
        if self._gathering is batch:
            self._gathering = _Batch()
        if len(self._recent) >= _BATCHES_BEFORE_LISTING:
            await self._listing.get(None, self._list_cluster)
        self._recent[object()] = True
        found = {
            id_: known
            for id_, fresh in batch.fresh_by_id.items()
            if not fresh and (known := self._known.get(id_))
        }
        missing = [id_ for id_ in batch.fresh_by_id if id_ not in found]
        for id_ in missing:
            self._known.pop(id_, None)
        for start in range(0, len(missing), _MOST_FILTER_VALUES):
            # As a filter, since one unknown ID among `InstanceIds` fails them all.
            found |= await self._describe(any_of("instance-id", missing[start : start + _MOST_FILTER_VALUES]))
        return found

    async def _list_cluster(self) -> None:
        await self._describe(tag_filters({"eks:eks-cluster-name": self._cluster_name}))

    async def _describe(self, filters: list[Filter]) -> dict[str, Record]:
        launches = await all_pages(
            self._ec2.describe_instances,
            "Reservations",
            Filters=filters + any_of("instance-state-name", _NOT_TERMINATED),
            MaxResults=1000,
        )
        found = {one["InstanceId"]: one for launch in launches for one in launch["Instances"]}
        self._known.update(found)
        return found
