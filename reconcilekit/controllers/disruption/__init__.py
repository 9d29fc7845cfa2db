"""Keeps the `Drifted` and `Consolidatable` conditions of Karpenter's NodeClaims current. It only marks."""

from reconcilekit.controllers.disruption.api import NodeClaim, NodePool
from reconcilekit.controllers.disruption.conditions import ConditionSet
from reconcilekit.controllers.disruption.consolidation import Consolidation
from reconcilekit.controllers.disruption.controller import Controller
from reconcilekit.controllers.disruption.drift import (
    INSTANCE_TYPE_NOT_FOUND,
    NODE_POOL_DRIFTED,
    REQUIREMENTS_DRIFTED,
    Drift,
)
from reconcilekit.controllers.disruption.hash_controller import HashController
from reconcilekit.controllers.disruption.hashing import node_pool_hash
from reconcilekit.controllers.disruption.labels import LabelScheme
from reconcilekit.controllers.disruption.provider import (
    CloudProvider,
    InstanceType,
    NodeClaimNotFoundError,
    Offering,
)
from reconcilekit.controllers.disruption.requirements import Requirement, Requirements
from reconcilekit.controllers.disruption.static import StaticCloudProvider

__all__ = [
    "INSTANCE_TYPE_NOT_FOUND",
    "NODE_POOL_DRIFTED",
    "REQUIREMENTS_DRIFTED",
    "CloudProvider",
    "ConditionSet",
    "Consolidation",
    "Controller",
    "Drift",
    "HashController",
    "InstanceType",
    "LabelScheme",
    "NodeClaim",
    "NodeClaimNotFoundError",
    "NodePool",
    "Offering",
    "Requirement",
    "Requirements",
    "StaticCloudProvider",
    "node_pool_hash",
]
