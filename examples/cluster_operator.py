"""Gives Karmada's member clusters execution namespaces, watches their health, and evicts from tainted ones."""

import argparse
from collections.abc import Callable
from datetime import timedelta

from reconcilekit import Manager, Operator, duration_flag
from reconcilekit.controllers.cluster import Controller, GracefulEvictionController, NoExecuteTaintManager

GATES = {"Failover": False, "GracefulEviction": True, "StatefulFailoverInjection": False}


def timeout(text: str) -> timedelta:
    if (duration := duration_flag(text)) < timedelta(0):
        raise argparse.ArgumentTypeError("must not be negative")
    return duration


def period(text: str) -> timedelta:
    if not (duration := timeout(text)):
        raise argparse.ArgumentTypeError("must be longer than zero")
    return duration


def rate(text: str) -> float:
    if not (per_second := float(text)) >= 0:
        raise argparse.ArgumentTypeError("must be zero or more")
    return per_second


def count(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false")
    return text.lower() == "true"


def gates(text: str) -> list[tuple[str, bool]]:
    chosen = []
    for pair in filter(str.strip, text.split(",")):
        name, _, value = map(str.strip, pair.partition("="))
        if name not in GATES:
            raise argparse.ArgumentTypeError(f"there is no gate {name!r}; choose among {', '.join(GATES)}")
        chosen.append((name, boolean(value)))
    return chosen


parser = argparse.ArgumentParser(description=__doc__)


def option(flag: str, kind: Callable[[str], object], default: str, meaning: str) -> None:
    action = parser.add_argument(
        flag, type=kind, default=default, metavar=kind.__name__.upper(), help=f"{meaning}; default: {default}"
    )
    if kind is boolean:
        action.nargs, action.const = "?", True


option("--cluster-monitor-period", period, "5s", "between two looks at the clusters' health")
option("--cluster-monitor-grace-period", period, "40s", "how long an agent may be silent")
option("--cluster-startup-grace-period", period, "60s", "the same, before its first report")
option("--failover-eviction-timeout", timeout, "5m", "from a failure to the NoExecute taint")
option("--hold-on-total-outage", boolean, "true", "no failover while no cluster is ready")
option("--finish-eviction-tasks", boolean, "false", "in place of Karmada's gracefulEviction controller")
option("--graceful-eviction-timeout", period, "10m", "how long a task waits for the workload to be healthy")
option("--resource-eviction-rate", rate, "0.5", "evictions a second, or 0 to suspend them")
option("--concurrent-cluster-syncs", count, "5", "clusters that are reconciled at once")
option("--concurrent-binding-eviction-syncs", count, "3", "eviction workers for each kind of binding")
option("--cluster-taint-eviction-retry-frequency", period, "10s", "between two looks at a cluster's bindings")
option("--execution-space-retry-frequency", period, "10s", "between two looks at a terminating namespace")
parser.add_argument(
    "--enable-taint-manager",
    type=boolean,
    nargs="?",
    const=True,
    metavar="BOOLEAN",
    help="evict from clusters with NoExecute taints; default: as the gate Failover",
)
parser.add_argument(
    "--no-execute-taint-eviction-purge-mode",
    choices=["Gracefully", "Directly"],
    default="Gracefully",
    help="for bindings that name none; default: Gracefully",
)
parser.add_argument(
    "--feature-gates",
    type=gates,
    action="extend",
    default=[],
    metavar="GATES",
    help="default: Failover=false,GracefulEviction=true,StatefulFailoverInjection=false",
)


def setup(manager: Manager) -> None:
    flags = manager.flags
    enabled = GATES | dict(flags.feature_gates)
    evicts = enabled["Failover"] if flags.enable_taint_manager is None else flags.enable_taint_manager
    Controller(
        manager.client,
        enable_taint_manager=evicts,
        cluster_monitor_period=flags.cluster_monitor_period,
        cluster_monitor_grace_period=flags.cluster_monitor_grace_period,
        cluster_startup_grace_period=flags.cluster_startup_grace_period,
        failover_eviction_timeout=flags.failover_eviction_timeout,
        cluster_taint_eviction_retry_frequency=flags.cluster_taint_eviction_retry_frequency,
        execution_space_retry_frequency=flags.execution_space_retry_frequency,
        failover=enabled["Failover"],
        hold_on_total_outage=flags.hold_on_total_outage,
        workers=flags.concurrent_cluster_syncs,
    ).setup_with_manager(manager)
    if evicts:
        NoExecuteTaintManager(
            manager.client,
            cluster_taint_eviction_retry_frequency=flags.cluster_taint_eviction_retry_frequency,
            concurrent_reconciles=flags.concurrent_binding_eviction_syncs,
            graceful_eviction=enabled["GracefulEviction"],
            stateful_failover_injection=enabled["StatefulFailoverInjection"],
            purge_mode=flags.no_execute_taint_eviction_purge_mode,
            resource_eviction_rate=flags.resource_eviction_rate,
            workers=flags.concurrent_cluster_syncs,
        ).setup_with_manager(manager)
    if flags.finish_eviction_tasks:
        timeout = flags.graceful_eviction_timeout
        GracefulEvictionController(manager.client, graceful_eviction_timeout=timeout).setup_with_manager(
            manager
        )


operator = Operator(setup, name="cluster-operator", parser=parser)

if __name__ == "__main__":
    operator.run()
