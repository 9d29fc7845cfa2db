"""The example programs as processes, with one real API server for management and another for the workload."""

import socket
import subprocess
import sys
from datetime import timedelta

import pytest

from examples.machine_provider import GROUP, crds
from reconcilekit import Client, MergePatch
from reconcilekit.api.core.v1 import ConfigMap, Node, Pod, Secret
from reconcilekit.api.policy.v1 import PodDisruptionBudget
from reconcilekit.controllers.machine.api import (
    Cluster,
    ClusterClass,
    ClusterResourceSet,
    Machine,
    MachineDeployment,
    MachineHealthCheck,
    MachinePool,
)
from reconcilekit.testing import ControlPlane
from tests.controllers.machine.objects import (
    PREFIX,
    SELECTED,
    VERSION,
    class_objects,
    cluster_objects,
    core_crds,
    entry,
    gvk,
    health_check,
    kubeconfig,
    machine_spec,
    make,
    manifest,
    open_crd,
    optional_crds,
    pod,
    ref,
    resource_set,
    source,
    topology_cluster,
    toy,
    with_workers,
    worker_class,
)
from tests.controllers.machine.servers import MachineOperator
from tests.controllers.machine.world import message, names, says
from tests.support.accounts import STRICT_OWNERS, generated_account
from tests.support.operator import EXAMPLES, Operator, eventually

ROOT = EXAMPLES.parent


@pytest.fixture(scope="module")
def planes():
    with (
        ControlPlane(kinds=[*core_crds(), *optional_crds()], api_server_flags=[STRICT_OWNERS]) as management,
        ControlPlane() as workload,
    ):
        yield management, workload


@pytest.fixture(scope="module")
def accounts(planes):
    return (
        generated_account(
            planes[0], "machine_operator.py", "--provider-group", GROUP, "--cluster-resource-sets"
        ),
        generated_account(planes[0], "machine_provider.py"),
    )


@pytest.mark.parametrize("contract", ["v1beta2", "v1beta1"])
async def test_a_cluster_is_made_upgraded_repaired_and_deleted(planes, accounts, contract):
    management, workload = planes
    management.install(*crds(contract))

    async def available(version, without=""):
        machines = await client.list(Machine)
        assert [(one.spec.version, says(one, "Available")) for one in machines] == [
            (version, "True/Available")
        ] * 2
        assert without not in names(machines)
        assert names(await nodes.list(Node)) == names(machines)
        return names(machines)

    async def change(**topology):
        await client.patch(topology_cluster(), MergePatch({"spec": {"topology": topology}}))

    async def held_by_the_budget():
        return "default/guarded cannot be evicted" in message(await client.get(Machine, first), "Deleting")

    async def drain_timeouts():
        return [one.spec.deletion.node_drain_timeout_seconds for one in await client.list(Machine)]

    async def is_unreachable():
        return says(await client.get(Cluster, "dead"), "RemoteConnectionProbe") == "False/ProbeFailed"

    async def is_complete():
        cluster, [workers] = await client.get(Cluster, "c"), await client.list(MachineDeployment)
        assert await drain_timeouts() == [None, None]
        for one in await client.list(Machine):
            assert {condition.observed_generation for condition in one.status.conditions} == {
                one.metadata.generation
            }
        assert [check.status.current_healthy for check in await client.list(MachineHealthCheck)] == [2]
        assert workers.status.observed_generation == workers.metadata.generation
        assert cluster.status.workers.available_replicas == 2
        return (says(cluster, "Available"), says(cluster, "TopologyReconciled")) == (
            "True/Available",
            "True/ReconcileSucceeded",
        )

    async def have_timeouts():
        return await drain_timeouts() == [600, 600]

    async def is_gone():
        return not [
            one
            for kind in (Cluster, ClusterClass, Machine, gvk("ToyMachine"), gvk("ToyCluster"))
            for one in await client.list(kind)
        ]

    async with Client(management.config) as admin, Client(workload.config) as nodes:
        client, (limited, provider) = admin.with_options(namespace="default"), accounts
        flags = "--retry-interval=0.25", "--remote-probe-interval=1", "--remote-connection-grace-period=5"
        with (
            socket.create_server(("127.0.0.1", 0)) as silent,
            Operator("machine_provider.py", provider, "--contract", contract),
        ):
            access = workload.kubeconfig.read_text()
            nowhere = access.replace(workload.url, f"https://127.0.0.1:{silent.getsockname()[1]}")
            checked = worker_class(healthCheck={"checks": health_check(timeout=1).spec.checks.to_dict()})
            objects = [
                *cluster_objects("dead", nowhere),
                kubeconfig("c", access),
                *class_objects(workers=[checked]),
            ]
            with MachineOperator(limited, *flags) as operator:
                for obj in [*objects, topology_cluster(entry("w", replicas=2))]:
                    await client.create(obj)
                first, _ = await eventually(lambda: available(VERSION))

                guarded = await nodes.create(pod("guarded", first, labels={"app": "a"}))
                await nodes.patch_status(guarded, MergePatch({"status": {"phase": "Running"}}))
                budget = await nodes.create(
                    make(
                        PodDisruptionBudget,
                        "b",
                        {"minAvailable": 1, "selector": {"matchLabels": {"app": "a"}}},
                    )
                )
                await change(version="v1.34.0")
                await eventually(held_by_the_budget)
                assert not (await nodes.get(Pod, guarded.key)).metadata.deletion_timestamp
                await nodes.delete(budget)
                await nodes.delete(guarded, grace_period=timedelta(0))
                sick, _ = await eventually(lambda: available("v1.34.0"))

                node = await nodes.get(Node, sick)
                node.status.conditions[0].status = "False"
                await nodes.patch_status(node, optimistic_lock=False)
                await eventually(lambda: available("v1.34.0", without=sick))

                await change(
                    **with_workers(entry("w", replicas=2, deletion={"nodeDrainTimeoutSeconds": 600}))
                )
                await eventually(have_timeouts)
                await change(**with_workers(entry("w", replicas=2)))
                await eventually(is_complete)
                await eventually(is_unreachable)
                await operator.writes_until_at_rest()
                assert await operator.stop() == 0
                assert "forbidden" not in operator.output

            with MachineOperator(limited, *flags) as operator:
                assert await operator.writes_until_at_rest() == 0
                await client.delete_all(Cluster)
                await client.delete_all(ClusterClass)
                await eventually(is_gone)
        await nodes.delete_all(Node)
        for kind in (
            Secret,
            *(gvk(f"Toy{name}Template") for name in ("Cluster", "ControlPlane", "Config", "Machine")),
        ):
            await client.delete_all(kind)


async def test_a_pool_and_a_resource_set_work_with_the_generated_permissions(planes, accounts):
    management, workload = planes
    management.install(*crds(), open_crd("ToyPool", {PREFIX + "v1beta2": "v1"}))
    spec = machine_spec("p", bootstrap={"dataSecretName": "p"}, infrastructureRef=ref("ToyPool", "p"))
    objects = [
        *cluster_objects("c", workload.kubeconfig.read_text(), labels=SELECTED),
        servers := toy("ToyPool", "p", {"providerIDList": ["toy://a"]}),
        server := toy("ToyMachine", "a", labels={PREFIX + "cluster-name": "c", PREFIX + "pool-name": "p"}),
        make(MachinePool, "p", {"clusterName": "c", "template": {"spec": spec}}),
        source(a=manifest()),
        resource_set(strategy="Reconcile"),
    ]

    async def is_up():
        pool = await client.get(MachinePool, "p")
        assert (names(await client.list(Machine)), len(pool.status.node_refs)) == ([server.metadata.name], 1)
        return says(await client.get(ClusterResourceSet, "s"), "ResourcesApplied") == "True/Applied"

    async def is_gone():
        return not [
            one
            for kind in (Cluster, MachinePool, Machine, ClusterResourceSet)
            for one in await client.list(kind)
        ]

    async with Client(management.config) as admin, Client(workload.config) as nodes:
        client = admin.with_options(namespace="default")
        await nodes.create(Node.from_dict({"metadata": {"name": "a"}, "spec": {"providerID": "toy://a"}}))
        for obj in objects:
            await client.create(obj)
        done = {"initialization": {"provisioned": True}}
        await client.patch_status(objects[1], MergePatch({"status": done}))
        await client.patch_status(
            servers, MergePatch({"status": done | {"infrastructureMachineKind": "ToyMachine"}})
        )
        with MachineOperator(accounts[0], "--cluster-resource-sets", "--retry-interval=0.25") as operator:
            await eventually(is_up)
            assert (await nodes.get(ConfigMap, "settings", namespace="default")).data == {"v": "1"}
            for obj in (objects[-1], objects[3]):
                await client.delete(obj)
            await eventually(is_gone)
            assert "forbidden" not in operator.output
        await nodes.delete(await nodes.get(Node, "a"))
        await client.delete(objects[0])


def test_the_demo_ends_with_the_broken_node_replaced():
    demo = subprocess.run(
        [sys.executable, "-m", "examples.machine_demo"], cwd=ROOT, capture_output=True, text=True
    )
    assert demo.returncode == 0, demo.stderr
    assert demo.stdout.count("v1.34.0  Available") == 6
    assert demo.stdout.endswith("has been replaced\n")
