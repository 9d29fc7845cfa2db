"""Cluster API's core controllers: they create, replace and retire nodes, and providers do the cloud's work.

Every reconciler, those of `remote` and `topology` too, takes the keywords of `Settings` and runs without the others.
`setup_with_manager(manager, **options)` adds it to a Manager, with the options of the builder's `complete`, and
returns the Controller. `reconcile(request)` makes one pass; a subclass may override it.
"""

from reconcilekit.controllers.machine.cluster.kubeconfig import KubeconfigIssuer
from reconcilekit.controllers.machine.cluster.reconciler import ClusterReconciler
from reconcilekit.controllers.machine.deployments.reconciler import MachineDeploymentReconciler
from reconcilekit.controllers.machine.health.reconciler import (
    EVENT_DETECTED_UNHEALTHY,
    EVENT_MACHINE_MARKED_UNHEALTHY,
    EVENT_REMEDIATION_RESTRICTED,
    MachineHealthCheckReconciler,
)
from reconcilekit.controllers.machine.machines.lookup import NodeNotFoundError
from reconcilekit.controllers.machine.machines.reconciler import MACHINE_CONTROLLER_NAME, MachineReconciler
from reconcilekit.controllers.machine.remote import ClusterClientGetter, WorkloadClusters
from reconcilekit.controllers.machine.sets.reconciler import MachineSetReconciler
from reconcilekit.controllers.machine.settings import Settings
from reconcilekit.controllers.machine.timers import Timers

__all__ = [
    "EVENT_DETECTED_UNHEALTHY",
    "EVENT_MACHINE_MARKED_UNHEALTHY",
    "EVENT_REMEDIATION_RESTRICTED",
    "MACHINE_CONTROLLER_NAME",
    "ClusterClientGetter",
    "ClusterReconciler",
    "KubeconfigIssuer",
    "MachineDeploymentReconciler",
    "MachineHealthCheckReconciler",
    "MachineReconciler",
    "MachineSetReconciler",
    "NodeNotFoundError",
    "Settings",
    "Timers",
    "WorkloadClusters",
]
