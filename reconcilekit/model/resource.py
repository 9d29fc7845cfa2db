"""Whole objects: models that have a kind and metadata, and remember what the server last said of them."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self, TypeVar, dataclass_transform

import attrs

from reconcilekit.model.base import Model
from reconcilekit.model.declaration import declare, model
from reconcilekit.model.fields import Rule, field
from reconcilekit.model.identity import GroupVersionKind, ObjectKey
from reconcilekit.model.location import Root
from reconcilekit.model.merge_patch import Json
from reconcilekit.model.meta import ObjectMeta

R = TypeVar("R", bound="Resource")


@attrs.frozen
class Column:
    """A column of `kubectl get`, such as `Column("Size", ".spec.size", type="integer")`."""

    name: str
    json_path: str
    type: Literal["string", "integer", "number", "boolean", "date"] = attrs.field(
        default="string", kw_only=True
    )
    description: str | None = attrs.field(default=None, kw_only=True)
    format: str | None = attrs.field(default=None, kw_only=True)
    priority: int = attrs.field(default=0, kw_only=True)


@attrs.frozen(kw_only=True)
class ScalePaths:
    """Where the `scale` subresource finds its values."""

    spec_replicas: str = ".spec.replicas"
    status_replicas: str = ".status.replicas"
    label_selector: str | None = None


@attrs.frozen(kw_only=True)
class ResourceDefinition:
    """What `@resource` was told. It shapes the CRD; clients ask the server instead."""

    gvk: GroupVersionKind
    plural: str
    namespaced: bool
    status_subresource: bool
    short_names: tuple[str, ...]
    categories: tuple[str, ...]
    columns: tuple[Column, ...]
    scale: ScalePaths | None


@model
class Resource(Model):
    """The base of every kind. Declare a subclass with `@resource`."""

    _definition: ClassVar[ResourceDefinition | None] = None
    _remembered: ClassVar[tuple[str, ...]] = ("_baseline", "_contested", "_applied", "_dropped")

    # Per instance, but not fields, so without annotations; `baseline.py` explains them.
    _baseline = None  # type: Json | None
    _contested = None  # type: dict[str, str] | None
    _applied = None  # type: Json | None
    _dropped = ()  # type: tuple[tuple[str, ...], ...]

    metadata: ObjectMeta = field(factory=ObjectMeta)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], /) -> Self:
        """An object with this wire form. `apiVersion` and `kind` may be left out, but not be another's."""
        own = cls._type_meta()
        for key, value in own.items():
            if data.get(key, value) != value:
                raise ValueError(f"{cls.__name__} needs {key} {value!r}, but the data has {data[key]!r}")
        return super().from_dict({**own, **data})

    @classmethod
    def _type_meta(cls) -> Json:
        gvk = cls._definition and cls._definition.gvk
        return {"apiVersion": gvk.api_version, "kind": gvk.kind} if gvk else {}

    @classmethod
    def _declares(cls, wire_name: str) -> bool:
        return wire_name in ("apiVersion", "kind") or super()._declares(wire_name)

    @property
    def gvk(self) -> GroupVersionKind:
        """The object's group, version and kind."""
        if self._definition:
            return self._definition.gvk
        return GroupVersionKind.parse(self._data.get("apiVersion", ""), self._data.get("kind", ""))

    @property
    def key(self) -> ObjectKey:
        """The object's namespace and name."""
        metadata = self.metadata
        return ObjectKey(namespace=metadata.namespace, name=metadata.name)

    def _show(self, name: str) -> str | None:
        text = super()._show(name)
        # Metadata that was assigned does not know whose it is.
        if name == "metadata" and text and isinstance(metadata := self.__dict__.get(name), ObjectMeta):
            shown = metadata._show("annotations", self._root().name)
            return text.replace(f"annotations={metadata._show('annotations')}", f"annotations={shown}")
        return text

    def _root(self) -> Root:
        metadata = self._data.get("metadata")
        if metadata is None:
            # An object built by hand has its name only among the assigned values.
            assigned = getattr(self.__dict__.get("metadata"), "__dict__", {})
            metadata = {name: assigned[name] for name in ("namespace", "name", "uid") if name in assigned}
        return Root(self._data.get("kind") or type(self).__name__, metadata)


def _plural_of(kind: str) -> str:
    word = kind.lower()
    if re.search("[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s")


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def resource(
    api_version: str,
    /,
    *,
    kind: str | None = None,
    plural: str | None = None,
    namespaced: bool = True,
    status_subresource: bool | None = None,
    short_names: Sequence[str] = (),
    categories: Sequence[str] = (),
    columns: Sequence[Column] = (),
    scale: ScalePaths | None = None,
    rules: Sequence[Rule] = (),
) -> Callable[[type[R]], type[R]]:
    """Declare a subclass of `Resource` as the kind `kind` (the class's name by default) of `api_version`.

    The other options shape its CRD. It has a status subresource by default if it has a `status` field.
    """
    if not isinstance(api_version, str):
        raise TypeError('@resource needs an apiVersion, as in @resource("example.com/v1")')

    def decorate(cls: type[R]) -> type[R]:
        if not issubclass(cls, Resource):
            raise TypeError(f"{cls.__name__} must be a subclass of Resource")
        declare(cls, rules)
        gvk = GroupVersionKind.parse(api_version, kind or cls.__name__)
        cls._definition = ResourceDefinition(
            gvk=gvk,
            plural=plural or _plural_of(gvk.kind),
            namespaced=namespaced,
            status_subresource="status" in cls._fields if status_subresource is None else status_subresource,
            short_names=tuple(short_names),
            categories=tuple(categories),
            columns=tuple(columns),
            scale=scale,
        )
        cls._data = cls._type_meta()
        return cls

    return decorate


def definition_of(cls: type[Resource], /) -> ResourceDefinition:
    """What `@resource` declared for a class."""
    definition: ResourceDefinition | None = getattr(cls, "_definition", None)
    if definition is None:
        raise TypeError(f"{cls!r} is not a kind; pass a class with @resource, or a GroupVersionKind")
    return definition
