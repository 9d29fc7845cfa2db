"""Questions about all Nodes. Every Node's reconcile asks them, so they are answered from indexes, without decoding."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from reconcilekit import Cache, Client, Resource
from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.controllers.maintenance.state import ENTERING_LABEL, State, data_of, labelled_profiles

# The server's own name for the field, so that one query works with and without a cache.
_NODE_NAME = "spec.nodeName"
_ANY = "*"


class Fleet:
    """The cluster's Nodes, as a plugin gets them in `p.fleet`. Outside a Manager, it lists and filters."""

    def __init__(self, client: Client, /, *, cache: Cache | None = None) -> None:
        self._client, self._cache = client, cache
        self._values_seen: dict[str, dict[str, None]] = {}
        self._in_doubt: dict[str, Node] = {}
        """Filled by the `NodeWriter`."""
        self._indexed(Pod, _NODE_NAME, lambda pod: pod.spec.node_name)

    async def count(self) -> int:
        """How many Nodes there are."""
        watches = self._cache.states() if self._cache else []
        sizes = [
            one.size for one in watches if one.gvk == Node().gvk and one.synced and not one.metadata_only
        ]
        return sum(sizes) if sizes else len(await self._client.list(Node))

    async def names(self, *, labels: Mapping[str, str], profile: str = "") -> list[str]:
        """The Nodes that have these labels and, if `profile` is given, whose profile label names it."""
        if not self._cache:
            nodes = await self._client.list(Node, labels=labels)
            return [node.metadata.name for node in nodes if not profile or profile in labelled_profiles(node)]
        return [key.name for key in self._cache.informer(Node).keys(labels=labels, fields=self._in(profile))]

    async def names_in_state(self, state: State, /, *, profile: str) -> list[str]:
        """The Nodes whose annotation can be read, and has `profile` in `state`."""
        wanted = f"{state}/{profile}"
        if not self._cache:
            return [node.metadata.name for node in await self._client.list(Node) if wanted in _states(node)]
        fields = {self._indexed(Node, "maintenance.state", _states): wanted}
        return [key.name for key in self._cache.informer(Node).keys(fields=fields)]

    async def has_label(self, key: str, value: str | None = None, /) -> bool:
        """Whether some Node has the label, with `value` if that is given."""
        if not self._cache:
            values = await self.label_values(key)
            return bool(values) if value is None else value in values
        return await self._any({self._label_index(key): _ANY if value is None else f"={value}"})

    async def label_values(self, key: str, /, *, profile: str = "") -> list[str]:
        """The values that the label has, each once, among all Nodes or those whose profile label names `profile`."""
        if not self._cache:
            nodes = await self._client.list(Node)
            maps = [
                node.metadata.labels for node in nodes if not profile or profile in labelled_profiles(node)
            ]
            return list(dict.fromkeys(labels[key] for labels in maps if key in labels))
        if not await self.has_label(key):  # This also builds the index, which notes the values.
            return []
        index, seen, values = self._label_index(key), self._values_seen[key], []
        for value in list(seen):
            if not await self._any({index: f"={value}"}):
                del seen[value]
            elif not profile or await self._any({index: f"={value}/{profile}"}):
                values.append(value)
        return values

    async def pods_on(self, node_name: str, /) -> list[Pod]:
        """The Pods that are bound to a Node."""
        return await self._client.list(Pod, fields={_NODE_NAME: node_name})

    async def _has_pod(self, node_name: str, test: Callable[[Pod], bool], /) -> bool:
        """Whether a Pod on the Node passes `test`. That must be a module's own function, for it names an index."""
        if not self._cache:
            return any(map(test, await self.pods_on(node_name)))
        name = f"maintenance.{test.__module__}.{test.__qualname__}"
        self._indexed(Pod, name, lambda pod: pod.spec.node_name if test(pod) else None)
        return bool(self._cache.informer(Pod).keys(fields={name: node_name}))

    async def _entering(self, *, labels: Mapping[str, str], profile: str) -> list[Node]:
        """The Nodes on their way into maintenance, among those that `names` would give."""
        if self._cache:
            index = self._indexed(Node, "maintenance.entering", _entering)
            nodes = await self._client.list(Node, fields={index: _ANY})
        else:
            nodes = await self._client.list(Node, labels=ENTERING_LABEL)
        return [node for node in nodes if _matches(node, labels, profile)]

    def _perhaps(self, *, labels: Mapping[str, str], profile: str) -> dict[str, Node]:
        """The Nodes that `names` would also give if the writes that are in doubt had landed."""
        return {name: node for name, node in self._in_doubt.items() if _matches(node, labels, profile)}

    async def _any(self, fields: Mapping[str, str]) -> bool:
        return bool(await self._client.list(Node, fields=fields, limit=1))

    def _in(self, profile: str) -> dict[str, str]:
        return {self._indexed(Node, "maintenance.profile", labelled_profiles): profile} if profile else {}

    def _label_index(self, key: str) -> str:
        seen = self._values_seen.setdefault(key, {})

        def values(node: Node) -> list[str]:
            if (value := node.metadata.labels.get(key)) is None:
                return []
            seen[value] = None
            return [_ANY, f"={value}", *(f"={value}/{profile}" for profile in labelled_profiles(node))]

        return self._indexed(Node, f"maintenance.label.{key}", values)

    def _indexed(
        self, kind: type[Resource], name: str, values: Callable[[Any], Iterable[str] | str | None]
    ) -> str:
        if self._cache:
            self._cache.index(kind, name, values)
        return name


def _entering(node: Node) -> str | None:
    return _ANY if ENTERING_LABEL in node.metadata.labels else None


def _matches(node: Node, labels: Mapping[str, str], profile: str) -> bool:
    return labels.items() <= node.metadata.labels.items() and profile in ("", *labelled_profiles(node))


def _states(node: Node) -> list[str]:
    try:
        return [f"{entry.current}/{name}" for name, entry in data_of(node).profiles.items()]
    except ValueError:
        return []
