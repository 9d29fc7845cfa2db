"""Small questions about Nodes and provider IDs."""

from reconcilekit.controllers.machine.rules.nodes import (
    ProviderID,
    get_ready_condition,
    is_node_available,
    is_node_ready,
    is_node_unreachable,
)

__all__ = ["ProviderID", "get_ready_condition", "is_node_available", "is_node_ready", "is_node_unreachable"]
