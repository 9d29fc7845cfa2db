"""Runs Cluster API's core controllers. It expects Cluster API's CRDs, and providers that run beside it."""

import argparse

from reconcilekit import Manager, Operator, duration_flag
from reconcilekit.controllers import machine
from reconcilekit.controllers.machine import topology
from reconcilekit.controllers.machine.remote import ClusterCacheReconciler, ClusterCacheTracker

RETRIES = ("external_retry", "drain_retry", "preflight_retry", "delete_retry", "connect_retry")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--watch-filter",
    default="",
    metavar="VALUE",
    help="reconcile only objects with this cluster.x-k8s.io/watch-filter",
)
parser.add_argument(
    "--revision-history-limit", type=int, default=0, metavar="N", help="empty MachineSets to keep"
)
parser.add_argument(
    "--retry-interval", type=duration_flag, metavar="DURATION", help="for all that is waited for by polling"
)
parser.add_argument(
    "--remote-probe-interval",
    type=duration_flag,
    metavar="DURATION",
    help="between probes of a workload cluster",
)
parser.add_argument(
    "--remote-connection-grace-period",
    type=duration_flag,
    metavar="DURATION",
    help="until failing probes are reported",
)
parser.add_argument(
    "--provider-group",
    action="append",
    metavar="GROUP",
    help="for generated RBAC, in place of Cluster API's three",
)
parser.add_argument("--cluster-resource-sets", action="store_true", help="also apply ClusterResourceSets")
parser.add_argument("--no-topology", action="store_true", help="leave ClusterClasses and topologies alone")


def setup(manager: Manager) -> None:
    flags, client = manager.flags, manager.client
    timers = dict.fromkeys(RETRIES, flags.retry_interval)
    timers |= {
        "probe_interval": flags.remote_probe_interval,
        "connection_grace": flags.remote_connection_grace_period,
    }
    settings = machine.Settings(
        watch_filter_value=flags.watch_filter,
        timers=machine.Timers(**{name: value for name, value in timers.items() if value is not None}),
    )
    if flags.provider_group:
        settings["provider_groups"] = flags.provider_group
    tracker = ClusterCacheTracker(manager)
    for reconciler in (
        ClusterCacheReconciler(client, tracker, **settings),
        machine.ClusterReconciler(client, tracker=tracker, **settings),
        machine.MachineReconciler(client, tracker, **settings),
        machine.MachineSetReconciler(client, tracker, **settings),
        machine.MachineDeploymentReconciler(
            client, revision_history_limit=flags.revision_history_limit, **settings
        ),
        machine.MachinePoolReconciler(client, tracker, **settings),
        machine.MachineHealthCheckReconciler(client, tracker, **settings),
    ):
        reconciler.setup_with_manager(manager)
    if flags.cluster_resource_sets:
        machine.ClusterResourceSetReconciler(client, tracker, **settings).setup_with_manager(manager)
    if not flags.no_topology:
        topology.ClusterClassReconciler(client, **settings).setup_with_manager(manager)
        topology.ClusterReconciler(client, **settings).setup_with_manager(manager)
        topology.MachineDeploymentReconciler(client, **settings).setup_with_manager(manager)
        topology.MachineSetReconciler(client, **settings).setup_with_manager(manager)


operator = Operator(setup, name="machine-operator", parser=parser)

if __name__ == "__main__":
    operator.run()
