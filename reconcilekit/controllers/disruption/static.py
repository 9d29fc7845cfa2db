"""A cloud provider over a fixed catalogue, for a cloud that has no provider of its own."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import msgspec

from reconcilekit import GroupVersionKind
from reconcilekit.controllers.disruption.api import NodeClaim, NodePool
from reconcilekit.controllers.disruption.labels import CAPACITY_TYPE, ZONE, LabelScheme
from reconcilekit.controllers.disruption.provider import InstanceType, Offering
from reconcilekit.controllers.disruption.requirements import Requirement, Requirements

T = TypeVar("T")

NOT_EMPTY = msgspec.Meta(min_length=1)
# A name with a stray space would match no label, and so drift every node that it was meant for.
Name = Annotated[str, msgspec.Meta(pattern=r"\A\S+\Z")]


class Entry(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    pass


class _NodeClassEntry(Entry):
    api_version: Name
    kind: Name


class OfferingEntry(Entry, kw_only=True):
    zone: Name
    capacity_type: Literal["on-demand", "spot", "reserved"]
    available: bool = True
    labels: dict[Name, Annotated[str, msgspec.Meta(pattern=r"\A\S*\Z")]] | None = None

    def offering(self, reserved: Sequence[str]) -> Offering:
        labels = self.labels or {}
        values = [(ZONE, self.zone), (CAPACITY_TYPE, self.capacity_type), *labels.items()]
        present = [Requirement(key, "In", [value]) for key, value in values]
        absent = [Requirement(key, "DoesNotExist") for key in reserved if key not in labels]
        return Offering(Requirements(present + absent), self.available)


class _InstanceTypeEntry(Entry):
    name: Name
    offerings: list[OfferingEntry]


class CatalogueHead(Entry, kw_only=True):
    node_classes: Annotated[list[_NodeClassEntry], NOT_EMPTY]
    reserved_labels: list[Name] | None = None

    @property
    def kinds(self) -> list[GroupVersionKind]:
        return list(
            dict.fromkeys(GroupVersionKind.parse(one.api_version, one.kind) for one in self.node_classes)
        )


class _Catalogue(CatalogueHead):
    instance_types: Annotated[list[_InstanceTypeEntry], NOT_EMPTY]


def refuse_repeats(what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{what} {name!r} appears {count} times; merge them into one")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    refuse_repeats("the key", (key for key, _ in pairs))
    return dict(pairs)


@contextmanager
def reading_catalogue(path: str | PathLike[str], shape: type[T]) -> Iterator[T]:
    """A `ValueError`, also one from the block, is made to name the file."""
    try:
        yield msgspec.convert(json.loads(Path(path).read_bytes(), object_pairs_hook=_object), shape)
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from error
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"{path} must be plain JSON in UTF-8, without comments: {error}") from error
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(f"{path} is not a catalogue of instance types: {error}") from error


class StaticCloudProvider:
    """Offers every pool the same instance types, and finds no drift of its own."""

    def __init__(
        self,
        node_classes: Sequence[GroupVersionKind],
        instance_types: Sequence[InstanceType],
        *,
        labels: LabelScheme | None = None,
    ) -> None:
        if not node_classes or not instance_types:
            raise ValueError("a catalogue needs at least one node class and one instance type")
        refuse_repeats("the instance type", (one.name for one in instance_types))
        self.node_classes = tuple(dict.fromkeys(node_classes))
        self.labels = labels or LabelScheme()
        self._instance_types = tuple(instance_types)

    @classmethod
    def from_file(cls, path: str | PathLike[str], /) -> Self:
        """Read a JSON catalogue. Whatever is wrong with it raises a `ValueError` that names the file."""
        with reading_catalogue(path, _Catalogue) as catalogue:
            reserved = catalogue.reserved_labels or []
            return cls(
                catalogue.kinds,
                [
                    InstanceType(one.name, [entry.offering(reserved) for entry in one.offerings])
                    for one in catalogue.instance_types
                ],
                labels=LabelScheme().extended(reserved=reserved),
            )

    async def get_instance_types(self, node_pool: NodePool, /) -> Sequence[InstanceType]:
        """The whole catalogue."""
        return self._instance_types

    async def is_drifted(self, node_claim: NodeClaim, /) -> str | None:
        """Always None."""
        return None
