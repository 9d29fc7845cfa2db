"""What a cache holds of each kind: which namespaces, which objects, and in what form."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import attrs

from reconcilekit.model import FieldSelector, GroupVersionKind, Resource, Selector
from reconcilekit.model.selectors import FieldTerm

OTHER_NAMESPACES = "*"
"""Among a cache's namespaces, stands for all those that are not named."""


@attrs.frozen(kw_only=True)
class WatchSettings:
    labels: Selector = attrs.field(factory=Selector)
    fields: FieldSelector = attrs.field(factory=FieldSelector)
    transform: tuple[type[Resource], Callable[[Any], Any]] | None = None
    resync_period: timedelta = timedelta(hours=10)
    keep_managed_fields: bool = False
    compress: bool = False


def both(first: Selector, second: Selector) -> Selector:
    return Selector((*first.requirements, *second.requirements))


class CacheSettings:
    """Each setting comes from the first level that has it: kind in namespace, kind, namespace, default."""

    def __init__(self) -> None:
        self._levels: dict[tuple[GroupVersionKind | None, str], dict[str, Any]] = {}

    def set(self, gvk: GroupVersionKind | None, namespaces: Sequence[str], **values: Any) -> None:
        if isinstance(namespaces, str):
            raise TypeError(f"namespaces must be a list, such as [{namespaces!r}]")
        if "" in namespaces:
            raise ValueError("a namespace cannot be empty; name none to watch them all")
        for namespace in namespaces or [""]:
            level = self._levels.setdefault((gvk, namespace), {})
            level.update({name: value for name, value in values.items() if value is not None})

    def watches(self, gvk: GroupVersionKind, *, namespaced: bool) -> dict[str, WatchSettings]:
        """The settings of each watch that a kind needs, by namespace. The empty one covers all the rest."""
        own = self._namespaces(gvk)
        if own and not namespaced:
            raise ValueError(f"{gvk} is cluster-scoped, so the cache cannot limit it to namespaces")
        named = (own or self._namespaces(None)) if namespaced else []
        watches = {name: self._resolve(gvk, name) for name in named if name != OTHER_NAMESPACES}
        if not named or OTHER_NAMESPACES in named:
            rest = self._resolve(gvk, OTHER_NAMESPACES if named else "")
            exclusions = (FieldTerm("metadata.namespace", name, equal=False) for name in watches)
            watches[""] = attrs.evolve(rest, fields=FieldSelector((*rest.fields.terms, *exclusions)))
        return watches

    def namespaces_of(self, gvk: GroupVersionKind | None) -> list[str]:
        """The namespaces that a namespaced kind is limited to; none if it is not."""
        named = self._namespaces(gvk) or self._namespaces(None)
        return [] if OTHER_NAMESPACES in named else named

    def with_labels(self, labels: Selector | None) -> "CacheSettings":
        """The same namespaces and field selectors. `labels` come on top of its own; None drops those too."""
        other = CacheSettings()
        for where, level in {(None, ""): {}, **self._levels}.items():
            kept = other._levels[where] = {name: value for name, value in level.items() if name == "fields"}
            if labels is not None and ("labels" in level or where == (None, "")):
                kept["labels"] = both(level.get("labels", Selector()), labels)
        return other

    def filters(self, gvk: GroupVersionKind, by: Sequence[str] = ("labels", "fields")) -> bool:
        """Whether selectors may hide an object of the kind."""
        levels = (level for (kind, _), level in self._levels.items() if kind in (None, gvk))
        return any(level.get(selector) for level in levels for selector in by)

    def _namespaces(self, gvk: GroupVersionKind | None) -> list[str]:
        return [namespace for kind, namespace in self._levels if kind == gvk and namespace]

    def _resolve(self, gvk: GroupVersionKind, namespace: str) -> WatchSettings:
        values: dict[str, Any] = {}
        for level in ((None, ""), (None, namespace), (gvk, ""), (gvk, namespace)):
            values |= self._levels.get(level, {})
        return WatchSettings(**values)
