"""ClusterClass: these controllers make a Cluster's objects from a blueprint, keep them so, and order upgrades."""

from importlib.util import find_spec

if not find_spec("jsonpatch") or not find_spec("jsonschema"):
    raise ModuleNotFoundError("Topologies need reconcilekit's `machine` extra; install that.")

from reconcilekit.controllers.machine.topology.classes import ClusterClassReconciler
from reconcilekit.controllers.machine.topology.cleanup import (
    MachineDeploymentReconciler,
    MachineSetReconciler,
)
from reconcilekit.controllers.machine.topology.patches import PatchGenerator
from reconcilekit.controllers.machine.topology.reconciler import ClusterReconciler

__all__ = [
    "ClusterClassReconciler",
    "ClusterReconciler",
    "MachineDeploymentReconciler",
    "MachineSetReconciler",
    "PatchGenerator",
]
