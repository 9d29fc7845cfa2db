"""A cluster's objects as invariants read them."""

import builtins
from datetime import datetime

import msgspec

from reconcilekit.clock import Clock
from reconcilekit.model import Labels, ObjectKey, Selector
from reconcilekit.model.kinds import Kind, R, view_of
from reconcilekit.testing.memory.builtin.kinds import LEASES
from reconcilekit.testing.memory.kinds import ServedKind
from reconcilekit.testing.memory.server import MemoryServer

# These record what an operator does rather than what it achieves, and differ from run to run by design.
BOOKKEEPING = ("events", "events.events.k8s.io", LEASES)


class ClusterState:
    """What is in the cluster at this instant. Reads are plain calls, and return copies."""

    def __init__(self, server: MemoryServer, clock: Clock) -> None:
        self._server, self._clock = server, clock

    @property
    def now(self) -> datetime:
        """The virtual time."""
        return self._clock.now()

    def list(
        self, kind: Kind[R], /, *, namespace: str | None = None, labels: Labels = ""
    ) -> builtins.list[R]:
        """The objects of a kind, in one namespace or in all."""
        selector, view = Selector.of(labels), view_of(kind)
        return [
            view.adopt(msgspec.json.decode(stored.encoded))
            for stored in self._server.store.of(self._served(kind).resource, namespace or "")
            if selector.matches(stored.metadata.get("labels", {}))
        ]

    def find(self, kind: Kind[R], key: ObjectKey | str, /, *, namespace: str | None = None) -> R | None:
        """One object, by key or by name, or None if it does not exist."""
        served = self._served(kind)
        key = ObjectKey(namespace=namespace or "", name=key) if isinstance(key, str) else key
        if served.namespaced and not key.namespace:
            raise ValueError(f"{served.kind} is namespaced; say in which namespace to find {key.name!r}")
        stored = self._server.store.get(served.resource, key.namespace if served.namespaced else "", key.name)
        return view_of(kind).adopt(msgspec.json.decode(stored.encoded)) if stored else None

    def _served(self, kind: Kind[R]) -> ServedKind:
        gvk = view_of(kind).gvk
        if served := self._server.kind_named(gvk.group, gvk.version, gvk.kind):
            return served
        raise ValueError(f"the cluster does not serve {gvk}; add it to `kinds`")
