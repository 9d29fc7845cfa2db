"""Connections to workload clusters."""

from reconcilekit.controllers.machine.remote.access import (
    ClusterClientGetter,
    ClusterNotConnectedError,
    Health,
    WorkloadClusters,
    new_cluster_client,
    rest_config,
)
from reconcilekit.controllers.machine.remote.tracker import ClusterCacheReconciler, ClusterCacheTracker, Index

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
