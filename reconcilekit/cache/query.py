"""Answers a list from a store, through the narrowest index that applies."""

from collections.abc import Collection, Iterator, Mapping

import attrs

from reconcilekit.cache.entry import Entry
from reconcilekit.cache.errors import NotCachedError
from reconcilekit.cache.index import Indexer
from reconcilekit.cache.store import Store
from reconcilekit.model import FieldSelector, ObjectKey, Selector


@attrs.frozen(kw_only=True)
class Query:
    namespace: str
    labels: Selector
    fields: FieldSelector
    controller_uid: str | None = None

    def check(self, kind: str, indexers: Mapping[str, Indexer]) -> None:
        for term in self.fields.terms:
            if not term.equal or term.path not in indexers:
                raise NotCachedError(
                    f"the cache cannot select {kind} by {term}: it answers only equalities on an index; "
                    f"add one with cache.index({kind}, {term.path!r}, ...), or ask the api_reader"
                )

    def run(self, store: Store, indexers: Mapping[str, Indexer]) -> Iterator[Entry]:
        narrowed = sorted(self._narrowings(store, indexers), key=len)
        if narrowed:
            first, *others = narrowed
            keys = (key for key in first if all(key in other for other in others))
            entries: Iterator[Entry] = filter(None, map(store.get, keys))
        else:
            entries = store.entries()
        return (entry for entry in entries if self.labels.matches(entry.labels)) if self.labels else entries

    def _narrowings(self, store: Store, indexers: Mapping[str, Indexer]) -> Iterator[Collection[ObjectKey]]:
        for term in self.fields.terms:
            yield store.lookup(term.path, indexers[term.path], term.value)
        if self.controller_uid is not None:
            yield store.lookup(("controller",), _by_controller, self.controller_uid)
        if self.namespace:
            yield store.lookup(("namespace",), _by_namespace, self.namespace)
        for test in self.labels.requirements:
            if test.operator == "In" and store.has_room_for(("label", test.key)):
                found = [
                    store.lookup(("label", test.key), _by_label(test.key), value) for value in test.values
                ]
                yield found[0] if len(found) == 1 else {key: None for keys in found for key in keys}


def _by_controller(entry: Entry) -> list[str]:
    return [entry.controller_uid] if entry.controller_uid else []


def _by_namespace(entry: Entry) -> list[str]:
    return [entry.key.namespace]


def _by_label(key: str) -> Indexer:
    return lambda entry: [entry.labels[key]] if key in entry.labels else []
