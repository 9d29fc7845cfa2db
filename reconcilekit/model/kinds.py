"""The ways of naming a kind to a client, a cache or a builder, and the one form that they all become."""

import functools
from collections.abc import Callable
from typing import Any, Generic, TypeAlias

import attrs
from typing_extensions import TypeVar

from reconcilekit.model.identity import GroupVersionKind
from reconcilekit.model.merge_patch import Json
from reconcilekit.model.resource import Resource, definition_of
from reconcilekit.model.unstructured import PartialObjectMetadata, Unstructured

# The default is what a bare GroupVersionKind gives, since it says nothing about the class.
R = TypeVar("R", bound=Resource, default=Unstructured)


@attrs.frozen
class KindView(Generic[R]):
    """A kind, and the class that its objects are read as."""

    gvk: GroupVersionKind
    cls: type[R]

    @functools.cached_property
    def metadata_only(self) -> bool:
        """Whether only the metadata is read."""
        return issubclass(self.cls, PartialObjectMetadata)

    def adopt(self, data: Json) -> R:
        """An object that was read as `data`, which the caller gives up."""
        # Items of a list may lack these, and a metadata-only reply names its own type in them.
        data["apiVersion"], data["kind"] = self.gvk.api_version, self.gvk.kind
        obj = self.cls._wrap(data)
        obj.__dict__["_baseline"] = data
        return obj


Kind: TypeAlias = type[R] | GroupVersionKind | KindView[R]
"""A class with `@resource`, a `GroupVersionKind` (read as `Unstructured`), or `metadata_only(...)`."""


def view_of(kind: Kind[R], /) -> KindView[R]:
    if isinstance(kind, KindView):
        return kind
    if isinstance(kind, GroupVersionKind):
        view: KindView[Any] = KindView(kind, Unstructured)
        return view
    # Anything else is a mistake, and need not be hashable.
    return (_known_view if isinstance(kind, type) else _view_of_class)(kind)


def _view_of_class(cls: Any) -> KindView[Any]:
    return KindView(definition_of(cls).gvk, cls)


_known_view: Callable[[Any], KindView[Any]] = functools.lru_cache(maxsize=1024)(_view_of_class)


def metadata_only(kind: Kind[Any], /) -> KindView[PartialObjectMetadata]:
    """`kind`, with only the metadata of its objects fetched and cached."""
    return KindView(view_of(kind).gvk, PartialObjectMetadata)
