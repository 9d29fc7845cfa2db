"""What instances cost, from AWS or from a file."""

import json
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from os import PathLike
from typing import Annotated, Any, Protocol, TypeVar

import msgspec

from reconcilekit import Clock, Error, SystemClock, get_logger
from reconcilekit.controllers.disruption.static import reading_catalogue
from reconcilekit.controllers.nodeclass.aws.memo import Memo
from reconcilekit.controllers.nodeclass.paging import all_pages
from reconcilekit.toolkit import expiring

log = get_logger(__name__)

K = TypeVar("K")
_Price = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
_LIFETIME, _RETRY = timedelta(hours=12), timedelta(minutes=5)
_PLAIN_LINUX = {
    "preInstalledSw": "NA",
    "operatingSystem": "Linux",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}
_PRODUCTS = {"Compute Instance": "Shared", "Compute Instance (bare metal)": "Dedicated"}


class Prices(Protocol):
    """Says what an hour costs. What has no price is never launched.

    For as long as the prices stay the same, give the same mappings: the catalogue is rebuilt for new ones.
    """

    async def on_demand(self) -> Mapping[str, float]:
        """By instance type."""
        ...

    async def spot(self) -> Mapping[tuple[str, str], float]:
        """By instance type and zone."""
        ...


class _PriceFile(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    on_demand: dict[str, _Price] | None = None
    spot: dict[str, dict[str, _Price]] | None = None


class FilePrices:
    """From JSON like `{"onDemand": {"m5.large": 0.096}, "spot": {"m5.large": {"us-east-1a": 0.04}}}`.

    The file is read once. Whatever is wrong with it raises a `ValueError` that names it.
    """

    def __init__(self, path: str | PathLike[str], /) -> None:
        with reading_catalogue(path, _PriceFile) as file:
            self._on_demand = file.on_demand or {}
            self._spot = {
                (name, zone): price
                for name, zones in (file.spot or {}).items()
                for zone, price in zones.items()
            }
            if not (self._on_demand or self._spot):
                raise ValueError("it has no price")

    async def on_demand(self) -> Mapping[str, float]:
        """By instance type."""
        return self._on_demand

    async def spot(self) -> Mapping[tuple[str, str], float]:
        """By instance type and zone."""
        return self._spot


def pricing_region(region: str) -> str:
    """The Pricing API is served from only a few."""
    nearest = {"ap": "ap-south-1", "cn": "cn-northwest-1", "eu": "eu-central-1"}
    return nearest.get(region.partition("-")[0], "us-east-1")


class AWSPrices:
    """From the Pricing API and the spot price history. If a refresh fails, the last prices stay."""

    def __init__(self, pricing: Any, ec2: Any, region: str, clock: Clock | None = None) -> None:
        self._pricing, self._ec2, self._region, self._clock = pricing, ec2, region, clock or SystemClock()
        self._fresh = Memo[Any](expiring(_LIFETIME))
        self._failed = expiring(_RETRY)
        self._last: dict[str, Any] = {}

    async def on_demand(self) -> Mapping[str, float]:
        return await self._kept("on-demand", self._load_on_demand)

    async def spot(self) -> Mapping[tuple[str, str], float]:
        return await self._kept("spot", self._load_spot)

    async def _kept(self, what: str, load: Callable[[], Awaitable[dict[K, float]]]) -> Mapping[K, float]:
        if what not in self._failed:
            try:
                self._last[what] = await self._fresh.get(what, load)
            except Exception as error:
                if what not in self._last:
                    raise
                self._failed[what] = True
                log.warning(f"could not refresh the {what} prices, so the last ones stay", error=str(error))
        prices: Mapping[K, float] = self._last[what]
        return prices

    async def _load_on_demand(self) -> dict[str, float]:
        prices: dict[str, float] = {}
        for family, tenancy in _PRODUCTS.items():
            wanted = _PLAIN_LINUX | {"regionCode": self._region, "productFamily": family, "tenancy": tenancy}
            filters = [{"Type": "TERM_MATCH", "Field": key, "Value": value} for key, value in wanted.items()]
            products = await all_pages(
                self._pricing.get_products, "PriceList", ServiceCode="AmazonEC2", Filters=filters
            )
            for product in (json.loads(str(text)) for text in products):
                name = product["product"]["attributes"].get("instanceType")
                for term in product.get("terms", {}).get("OnDemand", {}).values():
                    for dimension in term["priceDimensions"].values():
                        each = dimension["pricePerUnit"]
                        if name and (price := float(each.get("USD") or each.get("CNY") or 0)):
                            prices[name] = price
        if not prices:
            raise Error(f"the Pricing API has no prices for {self._region}; give them with FilePrices")
        return prices

    async def _load_spot(self) -> dict[tuple[str, str], float]:
        history = await all_pages(
            self._ec2.describe_spot_price_history,
            "SpotPriceHistory",
            ProductDescriptions=["Linux/UNIX", "Linux/UNIX (Amazon VPC)"],
            StartTime=self._clock.now(),  # From now, it gives only the price that is in force.
        )
        return {
            (one["InstanceType"], one["AvailabilityZone"]): float(one["SpotPrice"])
            for one in sorted(history, key=lambda one: one["Timestamp"])
        }
