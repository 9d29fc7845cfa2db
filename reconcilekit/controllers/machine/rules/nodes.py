"""Small questions about Nodes and provider IDs."""

from datetime import datetime, timedelta
from typing import Self

import attrs

from reconcilekit import find_condition, is_condition_true
from reconcilekit.api.core.v1 import Node, NodeCondition


def get_ready_condition(node: Node) -> NodeCondition | None:
    """The Node's Ready condition, if it has one."""
    return find_condition(node.status.conditions, "Ready")


def is_node_ready(node: Node) -> bool:
    """Whether Ready is True."""
    return is_condition_true(node.status.conditions, "Ready")


def is_node_unreachable(node: Node) -> bool:
    """Whether Ready is Unknown, as it is when the kubelet has fallen silent."""
    ready = get_ready_condition(node)
    return ready is not None and ready.status == "Unknown"


def is_node_available(node: Node, min_ready_seconds: int, now: datetime) -> bool:
    """Whether the Node has been ready for that long."""
    ready = get_ready_condition(node)
    if ready is None or ready.status != "True":
        return False
    since = ready.last_transition_time
    return min_ready_seconds == 0 or (
        since is not None and since + timedelta(seconds=min_ready_seconds) <= now
    )


@attrs.frozen
class ProviderID:
    """A server's ID, such as `aws:///eu-west-1a/i-0abc`. Two are equal only if their whole text is."""

    text: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `ValueError` if the provider or the ID is empty."""
        parsed = cls(text)
        if "://" not in text or not parsed.cloud_provider or not parsed.id:
            raise ValueError(f"{text!r} is no provider ID; write one like provider://optional/segments/id")
        return parsed

    @property
    def cloud_provider(self) -> str:
        """What comes before `://`."""
        return self.text.partition("://")[0]

    @property
    def id(self) -> str:
        """What comes after the last `/`."""
        return self.text.rpartition("/")[2]

    def __str__(self) -> str:
        return self.text
