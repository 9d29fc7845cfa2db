"""Reads who owns an object from its JSON, at a fraction of the cost of a model."""

from collections.abc import Iterator

import msgspec

from reconcilekit.client.nesting import tolerating_depth
from reconcilekit.model import GroupVersionKind, ObjectKey, Resource
from reconcilekit.toolkit.marks import OWNER, marked_owner


class _Owner(msgspec.Struct, rename="camel", gc=False):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    controller: bool | None = None


class _Marks(msgspec.Struct, gc=False):
    owner: str = msgspec.field(name=OWNER, default="")


class Ownership(msgspec.Struct, gc=False):
    namespace: str = ""
    owners: list[_Owner] | None = msgspec.field(name="ownerReferences", default=None)
    annotations: _Marks | None = None

    def names(self, gvk: GroupVersionKind, *, every_owner: bool = False) -> Iterator[str]:
        """Of the controller, or of every owner, among the references to this kind."""
        for owner in self.owners or ():
            is_of_kind = owner.kind == gvk.kind and owner.api_version.rpartition("/")[0] == gvk.group
            if is_of_kind and (owner.controller or every_owner):
                yield owner.name

    def marked(self, gvk: GroupVersionKind) -> ObjectKey | None:
        return (
            marked_owner(self.annotations.owner, gvk) if self.annotations and self.annotations.owner else None
        )


class _Owned(msgspec.Struct, gc=False):
    metadata: Ownership = msgspec.field(default_factory=Ownership)


_decode_owned = tolerating_depth(msgspec.json.Decoder(_Owned).decode)


def ownership_in(json: bytes) -> Ownership:
    return _decode_owned(json).metadata


def ownership_of(obj: Resource) -> Ownership:
    return msgspec.convert(obj.metadata._wire(), Ownership)
