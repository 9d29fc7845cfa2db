"""Cluster API's core controllers: they create, replace and retire nodes, and providers do the cloud's work.

Every reconciler, those of `remote` and `topology` too, takes the keywords of `Settings` and runs without the others.
`setup_with_manager(manager)` adds it to a Manager, and returns the Controller.
"""

from reconcilekit.controllers.machine.base.reconciler import Settings
from reconcilekit.controllers.machine.base.timers import Timers
from reconcilekit.controllers.machine.reconcilers.cluster import ClusterReconciler
from reconcilekit.controllers.machine.reconcilers.health_check import (
    EVENT_DETECTED_UNHEALTHY,
    EVENT_MACHINE_MARKED_UNHEALTHY,
    EVENT_REMEDIATION_RESTRICTED,
    MachineHealthCheckReconciler,
)
from reconcilekit.controllers.machine.reconcilers.kubeconfig import KubeconfigIssuer
from reconcilekit.controllers.machine.reconcilers.machine import MACHINE_CONTROLLER_NAME, MachineReconciler
from reconcilekit.controllers.machine.reconcilers.machine_deployment import MachineDeploymentReconciler
from reconcilekit.controllers.machine.reconcilers.machine_pool import MachinePoolReconciler
from reconcilekit.controllers.machine.reconcilers.machine_set import MachineSetReconciler
from reconcilekit.controllers.machine.reconcilers.node_lookup import NodeNotFoundError
from reconcilekit.controllers.machine.reconcilers.resource_set import ClusterResourceSetReconciler
from reconcilekit.controllers.machine.remote import ClusterClientGetter, WorkloadClusters

__all__ = [
    "EVENT_DETECTED_UNHEALTHY",
    "EVENT_MACHINE_MARKED_UNHEALTHY",
    "EVENT_REMEDIATION_RESTRICTED",
    "MACHINE_CONTROLLER_NAME",
    "ClusterClientGetter",
    "ClusterReconciler",
    "ClusterResourceSetReconciler",
    "KubeconfigIssuer",
    "MachineDeploymentReconciler",
    "MachineHealthCheckReconciler",
    "MachinePoolReconciler",
    "MachineReconciler",
    "MachineSetReconciler",
    "NodeNotFoundError",
    "Settings",
    "Timers",
    "WorkloadClusters",
]
