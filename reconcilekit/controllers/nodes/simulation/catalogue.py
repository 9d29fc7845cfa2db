"""The file that says what the simulated cloud sells."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Annotated

import attrs
import msgspec

from reconcilekit import GroupVersionKind, Quantity, Selector
from reconcilekit.controllers.disruption import InstanceType, LabelScheme, Offering, Requirement, Requirements
from reconcilekit.controllers.disruption.labels import ARCH, CAPACITY_TYPE, INSTANCE_TYPE, OS, ZONE
from reconcilekit.controllers.disruption.static import (
    NOT_EMPTY,
    CatalogueHead,
    Entry,
    Name,
    OfferingEntry,
    refuse_repeats,
)

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class _OfferingEntry(OfferingEntry):
    price: Annotated[float, msgspec.Meta(ge=0, le=1e18)]
    stock: Annotated[int, msgspec.Meta(ge=0)] | None = None


class _TypeEntry(Entry):
    name: Name
    capacity: Annotated[dict[Name, str | float | int], NOT_EMPTY]
    offerings: list[_OfferingEntry]
    overhead: dict[Name, str | float | int] | None = None
    labels: dict[str, str] | None = None
    launch_seconds: _Seconds = 0
    join_seconds: _Seconds | None = 0


class CatalogueFile(CatalogueHead):
    instance_types: Annotated[list[_TypeEntry], NOT_EMPTY]


@attrs.frozen(kw_only=True)
class Product:
    """One offering of one type."""

    instance_type: InstanceType
    offering: Offering
    labels: Mapping[str, str]
    stock: int | None
    launch_time: timedelta
    join_time: timedelta | None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.labels[INSTANCE_TYPE], self.labels[ZONE], self.labels[CAPACITY_TYPE]


@attrs.frozen
class Catalogue:
    node_classes: Sequence[GroupVersionKind]
    labels: LabelScheme
    instance_types: Sequence[InstanceType]
    products: Sequence[Product]


def _quantities(entry: _TypeEntry, given: Mapping[str, str | float | int] | None) -> dict[str, Quantity]:
    try:
        quantities = {name: Quantity(amount) for name, amount in (given or {}).items()}
        if any(amount.value < 0 for amount in quantities.values()):
            raise ValueError("an amount cannot be negative")
    except ValueError as error:
        raise ValueError(f"the instance type {entry.name}: {error}") from None
    return quantities


def _requirements(labels: Mapping[str, str], absent_otherwise: Sequence[str]) -> Requirements:
    Selector.of(labels)  # It refuses what no Node could be labelled with.
    absent = [Requirement(key, "DoesNotExist") for key in absent_otherwise if key not in labels]
    return Requirements([*Requirements.from_labels(labels).values(), *absent])


def catalogue_of(file: CatalogueFile) -> Catalogue:
    refuse_repeats("the instance type", (one.name for one in file.instance_types))
    of_types = {key for entry in file.instance_types for key in entry.labels or ()}
    of_offerings = {
        key for entry in file.instance_types for one in entry.offerings for key in one.labels or ()
    }
    optional = sorted({*of_types, *of_offerings, *(file.reserved_labels or ())})
    types, products = [], []
    for entry in file.instance_types:
        own = {ARCH: "amd64", OS: "linux", **(entry.labels or {}), INSTANCE_TYPE: entry.name}
        labels = [
            {ZONE: one.zone, CAPACITY_TYPE: one.capacity_type, **(one.labels or {})}
            for one in entry.offerings
        ]
        offerings = [
            Offering(
                _requirements(its, [key for key in optional if key not in own]),
                one.available,
                price=one.price,
            )
            for one, its in zip(entry.offerings, labels, strict=True)
        ]
        instance_type = InstanceType(
            entry.name,
            offerings,
            requirements=_requirements(own, ()),
            capacity=_quantities(entry, entry.capacity),
            overhead=_quantities(entry, entry.overhead),
        )
        types.append(instance_type)
        products += [
            Product(
                instance_type=instance_type,
                offering=offering,
                labels=own | its,
                stock=one.stock,
                launch_time=timedelta(seconds=entry.launch_seconds),
                join_time=None if entry.join_seconds is None else timedelta(seconds=entry.join_seconds),
            )
            for one, its, offering in zip(entry.offerings, labels, offerings, strict=True)
        ]
    return Catalogue(
        file.kinds,
        LabelScheme().extended(reserved=file.reserved_labels or (), well_known=optional),
        types,
        products,
    )
