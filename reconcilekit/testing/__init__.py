"""Tests for operators: an in-memory cluster on virtual time, a real control plane, and fault exploration.

pytest imports this package for its plugin even where the `testing` extra is absent, so each name is loaded on
first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from reconcilekit.extras import needing_extra

if TYPE_CHECKING:
    from reconcilekit.testing.calls import Call
    from reconcilekit.testing.cluster.cluster import (
        NeverQuietError,
        TestCluster,
        in_memory_cluster,
        real_cluster,
    )
    from reconcilekit.testing.cluster.recording import Interceptor
    from reconcilekit.testing.control_plane.errors import ControlPlaneError
    from reconcilekit.testing.control_plane.plane import ControlPlane
    from reconcilekit.testing.crds import CRDSource
    from reconcilekit.testing.exploration.explorer import Exploration, explore
    from reconcilekit.testing.exploration.faults import FaultType
    from reconcilekit.testing.exploration.outside import OutsideCluster, OutsideSystem
    from reconcilekit.testing.exploration.report import Finding
    from reconcilekit.testing.exploration.state import ClusterState
    from reconcilekit.testing.exploration.trial import Invariant, Scenario
    from reconcilekit.testing.memory.refusals import NotModelledError
    from reconcilekit.testing.timing import VirtualClock, virtual_time

__all__ = [
    "CRDSource",
    "Call",
    "ClusterState",
    "ControlPlane",
    "ControlPlaneError",
    "Exploration",
    "FaultType",
    "Finding",
    "Interceptor",
    "Invariant",
    "NeverQuietError",
    "NotModelledError",
    "OutsideCluster",
    "OutsideSystem",
    "Scenario",
    "TestCluster",
    "VirtualClock",
    "explore",
    "in_memory_cluster",
    "real_cluster",
    "virtual_time",
]

_HOMES = {
    "calls": "Call",
    "cluster.cluster": "NeverQuietError TestCluster in_memory_cluster real_cluster",
    "cluster.recording": "Interceptor",
    "control_plane.errors": "ControlPlaneError",
    "control_plane.plane": "ControlPlane",
    "crds": "CRDSource",
    "exploration.explorer": "Exploration explore",
    "exploration.faults": "FaultType",
    "exploration.outside": "OutsideCluster OutsideSystem",
    "exploration.report": "Finding",
    "exploration.trial": "Invariant Scenario",
    "exploration.state": "ClusterState",
    "memory.refusals": "NotModelledError",
    "timing": "VirtualClock virtual_time",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names.split():
                with needing_extra("testing"):
                    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
