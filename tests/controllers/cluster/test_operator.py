"""The example program as a process, against a real API server, with only its generated RBAC."""

import runpy
from datetime import timedelta

import pytest

from reconcilekit import MergePatch, SystemClock
from reconcilekit.api.core.v1 import Namespace
from reconcilekit.controllers.cluster import ClusterResourceBinding, ResourceBinding, Work
from reconcilekit.testing import ControlPlane
from tests.controllers.cluster import karmada as k
from tests.support.accounts import generated_account
from tests.support.operator import EXAMPLES, Operator, eventually

QUICK = [
    "--cluster-monitor-period=100ms",
    "--cluster-monitor-grace-period=1.5s",
    "--failover-eviction-timeout=2s",
    "--execution-space-retry-frequency=200ms",
    "--cluster-taint-eviction-retry-frequency=200ms",
    "--resource-eviction-rate=20",
]


@pytest.fixture(scope="module")
def control_plane():
    with ControlPlane(kinds=k.kinds()) as plane:
        yield plane


@pytest.fixture(scope="module")
def parser():
    return runpy.run_path(str(EXAMPLES / "cluster_operator.py"))["parser"]


@pytest.fixture
async def kubeconfig(control_plane, client):
    await client.create(k.namespace(k.LEASES))
    return generated_account(control_plane, "cluster_operator.py", "--feature-gates", "Failover=true")


async def becomes(expected, read, *args):
    async def check():
        assert await read(*args) == expected
        return True

    await eventually(check)


async def test_a_cluster_joins_goes_silent_is_evicted_from_recovers_and_leaves(client, kubeconfig):
    fleet = k.Fleet(client, SystemClock())
    await fleet.join("healthy", "Push")
    with Operator(
        "cluster_operator.py",
        kubeconfig,
        "--feature-gates",
        "Failover=true",
        *QUICK,
        "--finish-eviction-tasks",
    ) as operator:
        await fleet.join("a")
        async with fleet.renewing("a", every=0.2):
            await eventually(lambda: client.find(Namespace, "karmada-es-a"))
            web = await fleet.bind("web", "a", "healthy", tolerations=[k.tolerate(k.UNREACHABLE, 1)])
            await fleet.bind("role", "a", kind=ClusterResourceBinding)
            await fleet.bind("patient", "a", tolerations=[k.tolerate(k.UNREACHABLE)])

        await becomes(["patient"], fleet.placed_on, "a")
        await becomes(["unreachable"], fleet.taints, "a", "NoSchedule")
        assert (await fleet.ready("a"), await fleet.taints("a", "NoExecute")) == ("Unknown", ["unreachable"])
        (task,) = (await client.get(ResourceBinding, web.key)).spec.graceful_eviction_tasks
        assert (task.from_cluster, task.replicas, task.purge_mode) == ("a", 2, "Gracefully")

        async def finishes():
            current = await client.get(ResourceBinding, web.key)
            healthy = [{"clusterName": "healthy", "health": "Healthy"}]
            status = {"schedulerObservedGeneration": current.metadata.generation, "aggregatedStatus": healthy}
            await client.patch_status(current, MergePatch({"status": status}))
            return not current.spec.graceful_eviction_tasks

        await eventually(finishes)

        async def recovers():
            await fleet.report("a", "True")
            return await fleet.taints("a") == []

        async with fleet.renewing("a", every=0.2):
            await eventually(recovers)

        await fleet.work("w", "a", k.EXECUTION)
        await fleet.leave("a")
        await becomes([], fleet.placed_on, "a")
        await client.delete_all(Work, namespace="karmada-es-a")
        await becomes([], client.list, Work)
        await eventually(lambda: fleet.events("RemoveExecutionSpaceSucceed"))
        assert await fleet.get("a")
        await fleet.finish_namespace("karmada-es-a")
        await becomes(None, fleet.get, "a")
        assert await fleet.placed_on("healthy") == ["web"]
        assert await operator.stop() == 0
        assert "forbidden" not in operator.output.lower()
        assert "Traceback" not in operator.output


@pytest.mark.parametrize(
    ("flags", "placed"),
    [
        ([], ["web"]),
        (["--feature-gates=Failover=true"], []),
        (["--enable-taint-manager=true"], []),
        (["--feature-gates=Failover=true", "--enable-taint-manager=false"], ["web"]),
    ],
)
@pytest.mark.cluster(kinds=k.kinds())
async def test_it_evicts_only_when_asked_to(cluster, flags, placed):
    program = runpy.run_path(str(EXAMPLES / "cluster_operator.py"))

    def setup(manager):
        manager.flags = program["parser"].parse_args(flags)
        program["setup"](manager)

    fleet = k.Fleet(cluster.client, cluster.clock)
    await fleet.join("a", "Push", taints=[k.BROKEN])
    await fleet.bind("web", "a")
    await cluster.start(setup)
    await cluster.advance(timedelta(minutes=1))
    assert await fleet.placed_on("a") == placed


def test_booleans_and_gates_are_written_as_in_go(parser):
    gates = ["--feature-gates", "Failover=true, GracefulEviction=false"]
    flags = parser.parse_args(["--enable-taint-manager=false", "--hold-on-total-outage", *gates])
    assert (flags.enable_taint_manager, flags.hold_on_total_outage) == (False, True)
    assert dict(flags.feature_gates) == {"Failover": True, "GracefulEviction": False}


@pytest.mark.parametrize(
    "flag",
    [
        "--feature-gates=Unheard=true",
        "--feature-gates=Failover",
        "--enable-taint-manager=perhaps",
        "--cluster-monitor-period=0s",
        "--cluster-monitor-grace-period=soon",
        "--failover-eviction-timeout=-1s",
        "--resource-eviction-rate=-1",
        "--resource-eviction-rate=nan",
        "--concurrent-cluster-syncs=0",
        "--no-execute-taint-eviction-purge-mode=Never",
    ],
)
def test_a_bad_flag_ends_it_with_a_message_and_status_2(parser, capsys, flag):
    with pytest.raises(SystemExit, match="2"):
        parser.parse_args([flag])
    assert f"argument {flag.partition('=')[0]}" in capsys.readouterr().err
