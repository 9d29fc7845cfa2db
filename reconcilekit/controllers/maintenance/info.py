"""Why each Node is where it is: the result of its last reconcile, as SAP's dashboard reads it."""

from datetime import datetime
from typing import Any

import msgspec


class CheckInfo(msgspec.Struct):
    id: str
    passed: bool
    info: dict[str, Any]


class ChainInfo(msgspec.Struct):
    passed: bool
    expression: str
    info: dict[str, CheckInfo]


class TransitionInfo(msgspec.Struct):
    passed: bool
    target: str
    error: str
    chain: ChainInfo


class Applied(msgspec.Struct):
    next: str
    error: str = ""
    transitions: list[TransitionInfo] = msgspec.field(default_factory=list)


class ProfileInfo(msgspec.Struct):
    name: str
    state: str
    applied: Applied


class NodeInfo(msgspec.Struct, kw_only=True):
    """One entry of `/api/v1/info`. The shape of `profiles` is fixed only as that route serves it."""

    node: str
    updated: datetime
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    profiles: list[ProfileInfo] = msgspec.field(default_factory=list)


class NodeInfoCache:
    """The latest `NodeInfo` of each Node."""

    def __init__(self) -> None:
        self._entries: dict[str, bytes] = {}

    def update(self, info: NodeInfo, /) -> None:
        """Replace the Node's entry. What a check reported and JSON cannot hold is kept as text."""
        self._entries[info.node] = bytes(memoryview(msgspec.json.encode(info, enc_hook=str)))

    def delete(self, name: str, /) -> None:
        """Drop a Node's entry, if it has one."""
        self._entries.pop(name, None)

    def json(self) -> bytes:
        """All entries as a JSON array, by name."""
        return b"[%s]" % b",".join(entry for _, entry in sorted(self._entries.items()))
