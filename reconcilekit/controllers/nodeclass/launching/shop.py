"""Keeps each node class's catalogue, and what has sold out of it."""

import asyncio
import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from cachetools import LRUCache

from reconcilekit import Clock, Error
from reconcilekit.controllers.disruption import InstanceType, LabelScheme
from reconcilekit.controllers.nodeclass.api import EC2NodeClass
from reconcilekit.controllers.nodeclass.aws.memo import Memo, Memos
from reconcilekit.controllers.nodeclass.aws.queries import any_of
from reconcilekit.controllers.nodeclass.launching.catalogue import Entry, Market, entries_of, without
from reconcilekit.controllers.nodeclass.launching.fleets import note_shortages
from reconcilekit.controllers.nodeclass.launching.prices import Prices
from reconcilekit.controllers.nodeclass.paging import all_pages
from reconcilekit.controllers.nodeclass.protocols import EC2API, Record
from reconcilekit.controllers.nodes import SoldOut

_MOST_CLASSES = 32


class _Stock(NamedTuple):
    entries: Mapping[str, Entry]
    shortages: object
    instance_types: Sequence[InstanceType]


def _shape(node_class: EC2NodeClass) -> str:
    """All of a class that its catalogue depends on. Subnets change places whenever addresses are handed out."""
    status = node_class.status
    parts = [
        node_class.spec,
        *status.amis,
        *status.capacity_reservations,
        *sorted(status.subnets, key=lambda one: one.id),
    ]
    return json.dumps([one.to_dict() for one in parts], sort_keys=True)


class Shop:
    def __init__(
        self,
        ec2: EC2API,
        region: str,
        prices: Prices,
        scheme: LabelScheme,
        unavailable_for: timedelta,
        clock: Clock,
    ) -> None:
        self._ec2, self._region, self._prices, self._scheme = ec2, region, prices, scheme
        self._sold_out, self._full_subnets = (
            SoldOut(unavailable_for, clock=clock),
            SoldOut(unavailable_for, clock=clock),
        )
        self._listings: Memo[tuple[list[Record], list[Record]]] = Memos(None).lasting(timedelta(hours=12))
        self._market: Market | None = None
        self._entries = Memo[Mapping[str, Entry]](LRUCache(_MOST_CLASSES))
        self._stock: LRUCache[str, _Stock] = LRUCache(_MOST_CLASSES)

    async def entries(self, node_class: EC2NodeClass) -> Mapping[str, Entry]:
        """Whether sold out or not."""
        types, offered = await self._listings.get(None, self._list)
        market = Market(
            self._region, types, offered, await self._prices.on_demand(), await self._prices.spot()
        )
        if market != self._market:
            self._market, self._entries = market, Memo(LRUCache(_MOST_CLASSES))
        return await self._entries.get(
            _shape(node_class), lambda: asyncio.to_thread(entries_of, market, node_class, self._scheme)
        )

    async def instance_types(self, node_class: EC2NodeClass) -> Sequence[InstanceType]:
        entries, key = await self.entries(node_class), _shape(node_class)
        shortages = (self._sold_out.current(), self._full_subnets.current())
        stock = self._stock.get(key)
        if stock is None or stock.entries is not entries or stock.shortages != shortages:
            zones = {one.zone for one in node_class.status.subnets if not self._is_full(one.id)}

            def is_sold_out(name: str, zone: str, capacity_type: str) -> bool:
                return zone not in zones or self._sold_out.has(name, zone, capacity_type)

            types = [one.instance_type for one in entries.values()]
            types = [without(one, is_sold_out) for one in types] if any(shortages) else types
            stock = self._stock[key] = _Stock(entries, shortages, types)
        return stock.instance_types

    def roomiest_subnets(self, node_class: EC2NodeClass, records: Iterable[Record]) -> dict[str, str]:
        """The ID for each zone."""
        free = {one["SubnetId"]: one.get("AvailableIpAddressCount", 0) for one in records}
        subnets = sorted(node_class.status.subnets, key=lambda one: (free.get(one.id, 0), one.id))
        return {one.zone: one.id for one in subnets if not self._is_full(one.id)}

    def note_errors(
        self, errors: Iterable[Record], capacity_type: str, node_class: EC2NodeClass
    ) -> list[str]:
        """Gives the codes that do not mean a shortage."""
        zones = {one.id: one.zone for one in node_class.status.subnets}
        return note_shortages(errors, capacity_type, zones, self._sold_out, self._full_subnets)

    def _is_full(self, subnet_id: str) -> bool:
        return self._full_subnets.has("", subnet_id, "")

    async def _list(self) -> tuple[list[Record], list[Record]]:
        filters = any_of("supported-virtualization-type", ["hvm"])
        filters += any_of("processor-info.supported-architecture", ["x86_64", "arm64"])
        types = await all_pages(
            self._ec2.describe_instance_types, "InstanceTypes", Filters=filters, MaxResults=100
        )
        offered = await all_pages(
            self._ec2.describe_instance_type_offerings,
            "InstanceTypeOfferings",
            LocationType="availability-zone",
            MaxResults=1000,
        )
        if not (types and offered):
            raise Error("EC2 lists no instance types in this region")
        return types, offered
