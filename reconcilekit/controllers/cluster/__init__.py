"""Lifecycle, health monitoring and taint-based eviction for Karmada's member clusters."""

from reconcilekit.controllers.cluster.api import (
    Binding,
    Cluster,
    ClusterResourceBinding,
    Placement,
    ResourceBinding,
    Work,
)
from reconcilekit.controllers.cluster.bindings import index_field
from reconcilekit.controllers.cluster.controller import CONTROLLER_NAME, Controller
from reconcilekit.controllers.cluster.graceful_eviction import GracefulEvictionController
from reconcilekit.controllers.cluster.monitor import HEALTH_UPDATE_RETRY, MONITOR_RETRY_SLEEP_TIME
from reconcilekit.controllers.cluster.pacing import EvictionPacer
from reconcilekit.controllers.cluster.taint_manager import TAINT_MANAGER_NAME, NoExecuteTaintManager
from reconcilekit.controllers.cluster.taints import (
    NOT_READY_TAINT_TEMPLATE,
    NOT_READY_TAINT_TEMPLATE_FOR_SCHED,
    TERMINATING_TAINT_TEMPLATE,
    UNREACHABLE_TAINT_TEMPLATE,
    UNREACHABLE_TAINT_TEMPLATE_FOR_SCHED,
)
from reconcilekit.controllers.cluster.tolerations import time_until_eviction

__all__ = [
    "CONTROLLER_NAME",
    "HEALTH_UPDATE_RETRY",
    "MONITOR_RETRY_SLEEP_TIME",
    "NOT_READY_TAINT_TEMPLATE",
    "NOT_READY_TAINT_TEMPLATE_FOR_SCHED",
    "TAINT_MANAGER_NAME",
    "TERMINATING_TAINT_TEMPLATE",
    "UNREACHABLE_TAINT_TEMPLATE",
    "UNREACHABLE_TAINT_TEMPLATE_FOR_SCHED",
    "Binding",
    "Cluster",
    "ClusterResourceBinding",
    "Controller",
    "EvictionPacer",
    "GracefulEvictionController",
    "NoExecuteTaintManager",
    "Placement",
    "ResourceBinding",
    "Work",
    "index_field",
    "time_until_eviction",
]
