"""ClusterClass: these controllers make a Cluster's objects from a blueprint, keep them so, and order upgrades."""

from reconcilekit.extras import needing_extra

with needing_extra("machine"):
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
