"""Which Node is a Machine's."""

from collections.abc import Sequence
from contextlib import suppress

from reconcilekit import Error, Reader
from reconcilekit.api.core.v1 import Node
from reconcilekit.cache import NotCachedError
from reconcilekit.client import BadRequestError
from reconcilekit.controllers.machine.api import Machine
from reconcilekit.controllers.machine.remote.access import PROVIDER_ID_INDEX


class NodeNotFoundError(Error):
    """No Node has a Machine's provider ID."""


class AmbiguousNodeError(Error):
    """Several Nodes have a Machine's provider ID."""


async def node_with(workload: Reader, provider_id: str) -> Node:
    """Raises `NodeNotFoundError` or `AmbiguousNodeError`."""
    try:
        nodes = await workload.list(Node, fields={PROVIDER_ID_INDEX: provider_id})
    except (NotCachedError, BadRequestError):  # Another tracker's client may have no such index.
        nodes = [node for node in await workload.list(Node) if node.spec.provider_id == provider_id]
    if not nodes:
        raise NodeNotFoundError(f"no Node has the provider ID {provider_id}")
    if len(nodes) > 1:
        names = " and ".join(sorted(node.metadata.name for node in nodes))
        raise AmbiguousNodeError(
            f"the Nodes {names} have the same provider ID, {provider_id}; delete the stale one"
        )
    return nodes[0]


async def node_of(workload: Reader, machine: Machine) -> Node | None:
    """The Machine's Node, even if it has joined so lately that `nodeRef` has yet to name it."""
    provider_id = machine.spec.provider_id
    if machine.status.node_ref:
        return _unless_another(await workload.find(Node, machine.status.node_ref.name), machine)
    # If two Nodes have the ID, neither is known to be the Machine's.
    with suppress(NodeNotFoundError, AmbiguousNodeError):
        return await node_with(workload, provider_id) if provider_id else None
    return None


def nodes_of(machines: Sequence[Machine], nodes: Sequence[Node]) -> list[Node | None]:
    """What `node_of` gives for each Machine, where these are all the Nodes."""
    by_name, by_id = {node.metadata.name: node for node in nodes}, dict[str, Node | None]()
    for node in nodes:
        if provider_id := node.spec.provider_id:
            by_id[provider_id] = None if provider_id in by_id else node
    return [
        _unless_another(by_name.get(one.status.node_ref.name), one)
        if one.status.node_ref
        else by_id.get(one.spec.provider_id)
        for one in machines
    ]


def _unless_another(node: Node | None, machine: Machine) -> Node | None:
    # Where names are reused, a Node of this name may be the next server's by now.
    return node if node and node.spec.provider_id in (machine.spec.provider_id, None, "") else None
