"""What runs reconcilers: the work queue, controllers and their wiring, and the Manager around them."""

from reconcilekit.runtime.builder import Builder
from reconcilekit.runtime.cluster import Cluster
from reconcilekit.runtime.context import ReconcileInfo, current_reconcile
from reconcilekit.runtime.controller import Controller
from reconcilekit.runtime.election import LeaderElection
from reconcilekit.runtime.events import EventRecorder, dry_run_events
from reconcilekit.runtime.finalizers import Finalized, Finalizers
from reconcilekit.runtime.flags import duration_flag
from reconcilekit.runtime.handlers import LOW_PRIORITY, EnqueueObject, EnqueueOwner, Enqueuer, Handler
from reconcilekit.runtime.lease import LeadershipLostError
from reconcilekit.runtime.lifecycle import ShutdownTimeoutError
from reconcilekit.runtime.manager import Manager
from reconcilekit.runtime.predicates import (
    Predicate,
    all_of,
    annotations_changed,
    any_of,
    generation_changed,
    labels_changed,
    matches_labels,
    resource_version_changed,
)
from reconcilekit.runtime.program import Operator, run
from reconcilekit.runtime.ratelimit import (
    ExponentialBackoff,
    FastSlow,
    MaxOf,
    MaxWait,
    RateLimiter,
    TokenBucket,
)
from reconcilekit.runtime.reconciler import ObjectReconciler, Reconciler, Request, Result, TerminalError
from reconcilekit.runtime.snapshot import ControllerState, KeyState, Snapshot
from reconcilekit.runtime.sources import Channel
from reconcilekit.runtime.stages import Runnable
from reconcilekit.runtime.threads import from_thread, in_thread
from reconcilekit.runtime.workqueue import QueueShutDownError, Work, WorkQueue

__all__ = [
    "LOW_PRIORITY",
    "Builder",
    "Channel",
    "Cluster",
    "Controller",
    "ControllerState",
    "EnqueueObject",
    "EnqueueOwner",
    "Enqueuer",
    "EventRecorder",
    "ExponentialBackoff",
    "FastSlow",
    "Finalized",
    "Finalizers",
    "Handler",
    "KeyState",
    "LeaderElection",
    "LeadershipLostError",
    "Manager",
    "MaxOf",
    "MaxWait",
    "ObjectReconciler",
    "Operator",
    "Predicate",
    "QueueShutDownError",
    "RateLimiter",
    "ReconcileInfo",
    "Reconciler",
    "Request",
    "Result",
    "Runnable",
    "ShutdownTimeoutError",
    "Snapshot",
    "TerminalError",
    "TokenBucket",
    "Work",
    "WorkQueue",
    "all_of",
    "annotations_changed",
    "any_of",
    "current_reconcile",
    "dry_run_events",
    "duration_flag",
    "from_thread",
    "generation_changed",
    "in_thread",
    "labels_changed",
    "matches_labels",
    "resource_version_changed",
    "run",
]
