"""Connections to workload clusters."""

from reconcilekit.controllers.machine.remote.access import (
    ClusterClientGetter,
    WorkloadClusters,
    new_cluster_client,
    rest_config,
)
from reconcilekit.controllers.machine.remote.tracker import ClusterCacheReconciler, ClusterCacheTracker, Index
from reconcilekit.runtime import ClusterNotConnectedError, Health

__all__ = [
    "ClusterCacheReconciler",
    "ClusterCacheTracker",
    "ClusterClientGetter",
    "ClusterNotConnectedError",
    "Health",
    "Index",
    "WorkloadClusters",
    "new_cluster_client",
    "rest_config",
]
