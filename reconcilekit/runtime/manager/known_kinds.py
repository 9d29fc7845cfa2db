"""What can be said of a kind without a server. Manifests are made before there is one to ask."""

import importlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from reconcilekit.model import GroupVersionKind, Resource, definition_of
from reconcilekit.model.kinds import KindView
from reconcilekit.model.resource import _plural_of


def declared_kinds(base: type[Resource] = Resource) -> Iterator[type[Resource]]:
    """Every class with `@resource` that has been imported."""
    for cls in base.__subclasses__():
        if vars(cls).get("_definition"):
            yield cls
        yield from declared_kinds(cls)


def is_built_in(gvk: GroupVersionKind) -> bool:
    return "." not in gvk.group or _built_in_class(gvk) is not None


def look_up(view: KindView[Any]) -> tuple[str, bool | None]:
    """A kind's plural, and whether it is namespaced. With no class for it anywhere: a guess, and None."""
    cls = view.cls if view.cls._definition else _built_in_class(view.gvk)
    same = (each for each in declared_kinds() if definition_of(each).gvk.group_kind == view.gvk.group_kind)
    if cls := cls or next(same, None):
        return definition_of(cls).plural, definition_of(cls).namespaced
    return _plural_of(view.gvk.kind), None


def _built_in_class(gvk: GroupVersionKind) -> type[Resource] | None:
    with suppress(ModuleNotFoundError, AttributeError, TypeError):
        module = importlib.import_module(f"reconcilekit.api.{gvk.group.partition('.')[0] or 'core'}.v1")
        cls: type[Resource] = getattr(module, gvk.kind)
        if definition_of(cls).gvk.group == gvk.group:
            return cls
    return None
