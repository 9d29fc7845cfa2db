"""What runs reconcilers: the work queue, controllers and their wiring, and the Manager around them."""

from reconcilekit.metrics import Metrics
from reconcilekit.reconcile.context import ReconcileInfo, current_reconcile
from reconcilekit.reconcile.outcome import NotReady, Request, Result, TerminalError
from reconcilekit.reconcile.threads import from_thread, in_thread
from reconcilekit.runtime.cluster.cluster import Cluster
from reconcilekit.runtime.cluster.remotes import ClusterNotConnectedError, Health, RemoteClusters
from reconcilekit.runtime.controller.controller import Controller, RawSource
from reconcilekit.runtime.controller.external import ExternalReconciler
from reconcilekit.runtime.controller.finalizers import Finalized, Finalizers
from reconcilekit.runtime.controller.reconciler import (
    ObjectReconciler,
    ReconcileFunction,
    Reconciler,
    RelatedObjects,
)
from reconcilekit.runtime.events.recorder import EventRecorder, dry_run_events
from reconcilekit.runtime.leader.settings import LeaderElection, LeadershipLostError
from reconcilekit.runtime.manager.builder import Builder
from reconcilekit.runtime.manager.description import Description, Server
from reconcilekit.runtime.manager.lifecycle import ShutdownTimeoutError
from reconcilekit.runtime.manager.manager import Manager
from reconcilekit.runtime.manager.permissions import Permission
from reconcilekit.runtime.manager.stages import Runnable
from reconcilekit.runtime.program.flags import duration_flag
from reconcilekit.runtime.program.operator import Operator, run
from reconcilekit.runtime.queue.ratelimit import (
    ExponentialBackoff,
    FastSlow,
    MaxOf,
    MaxWait,
    RateLimiter,
    TokenBucket,
)
from reconcilekit.runtime.queue.workqueue import QueueShutDownError, Work, WorkQueue
from reconcilekit.runtime.services import Services
from reconcilekit.runtime.serving.probes import Check
from reconcilekit.runtime.snapshot import ControllerState, DaemonState, KeyState, Snapshot
from reconcilekit.runtime.sources.handlers import (
    LOW_PRIORITY,
    EnqueueObject,
    EnqueueOwner,
    Enqueuer,
    Handler,
    HandlerLike,
    Keyed,
)
from reconcilekit.runtime.sources.predicates import (
    Predicate,
    PredicateLike,
    all_of,
    annotations_changed,
    any_of,
    field_changed,
    generation_changed,
    labels_changed,
    matches_labels,
    resource_version_changed,
)
from reconcilekit.runtime.sources.sources import Channel

__all__ = [
    "LOW_PRIORITY",
    "Builder",
    "Channel",
    "Check",
    "Cluster",
    "ClusterNotConnectedError",
    "Controller",
    "ControllerState",
    "DaemonState",
    "Description",
    "EnqueueObject",
    "EnqueueOwner",
    "Enqueuer",
    "EventRecorder",
    "ExponentialBackoff",
    "ExternalReconciler",
    "FastSlow",
    "Finalized",
    "Finalizers",
    "Handler",
    "HandlerLike",
    "Health",
    "KeyState",
    "Keyed",
    "LeaderElection",
    "LeadershipLostError",
    "Manager",
    "MaxOf",
    "MaxWait",
    "Metrics",
    "NotReady",
    "ObjectReconciler",
    "Operator",
    "Permission",
    "Predicate",
    "PredicateLike",
    "QueueShutDownError",
    "RateLimiter",
    "RawSource",
    "ReconcileFunction",
    "ReconcileInfo",
    "Reconciler",
    "RelatedObjects",
    "RemoteClusters",
    "Request",
    "Result",
    "Runnable",
    "Server",
    "Services",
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
    "field_changed",
    "from_thread",
    "generation_changed",
    "in_thread",
    "labels_changed",
    "matches_labels",
    "resource_version_changed",
    "run",
]
