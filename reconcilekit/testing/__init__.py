"""Tests for operators: an in-memory cluster on virtual time, a real control plane, and fault exploration.

pytest imports this package for its plugin even where the `testing` extra is absent, so each name is loaded on
first use. The hypothesis strategies are in `reconcilekit.testing.strategies`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from reconcilekit.extras import needing_extra

if TYPE_CHECKING:
    from reconcilekit.testing.calls import Call
    from reconcilekit.testing.cluster import NeverQuietError, TestCluster, in_memory_cluster, real_cluster
    from reconcilekit.testing.control_plane import ControlPlane, ControlPlaneError
    from reconcilekit.testing.exploration import (
        ClusterState,
        Exploration,
        Finding,
        OutsideCluster,
        OutsideSystem,
        explore,
    )
    from reconcilekit.testing.memory import NotModelledError
    from reconcilekit.testing.timing import VirtualClock, virtual_time

__all__ = [
    "Call",
    "ClusterState",
    "ControlPlane",
    "ControlPlaneError",
    "Exploration",
    "Finding",
    "NeverQuietError",
    "NotModelledError",
    "OutsideCluster",
    "OutsideSystem",
    "TestCluster",
    "VirtualClock",
    "explore",
    "in_memory_cluster",
    "real_cluster",
    "virtual_time",
]

_HOMES = {
    "calls": ("Call",),
    "cluster": ("NeverQuietError", "TestCluster", "in_memory_cluster", "real_cluster"),
    "control_plane": ("ControlPlane", "ControlPlaneError"),
    "exploration": ("ClusterState", "Exploration", "Finding", "OutsideCluster", "OutsideSystem", "explore"),
    "memory": ("NotModelledError",),
    "timing": ("VirtualClock", "virtual_time"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                with needing_extra("testing"):
                    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
