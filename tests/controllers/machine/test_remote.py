import asyncio
from datetime import timedelta

import pytest

from reconcilekit import ConfigError, MergePatch, ObjectKey
from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.client import HttpTransport, TransportError
from reconcilekit.controllers.machine import MachineReconciler, remote
from reconcilekit.controllers.machine.api import Cluster, Machine, MachineDeployment
from reconcilekit.controllers.machine.remote import fake
from tests.controllers.machine.objects import (
    cluster_objects,
    deployment,
    kubeconfig,
    machine_objects,
    pod,
    templates,
)
from tests.controllers.machine.world import LineTracker, names, says

KEY = ObjectKey(namespace="default", name="c")


async def is_connected(world):
    try:
        return bool(await world.tracker.get_client(KEY))
    except remote.ClusterNotConnectedError:
        return False


async def test_it_connects_once_there_are_infrastructure_and_a_secret_and_caches_only_nodes(world):
    await world.start(provider=False)
    secret, *others = cluster_objects()
    await world.create(*others)
    await world.status("ToyCluster", "c", initialization={"provisioned": True})
    assert await world.says(Cluster, "c", "RemoteConnectionProbe") == "False/ProbeFailed"
    await world.create(secret)
    await world.wait(29)
    assert not await is_connected(world)
    await world.wait(1)
    await (await world.tracker.get_client(KEY)).list(Pod)
    assert await world.says(Cluster, "c", "RemoteConnectionProbe") == "True/ProbeSucceeded"
    assert {call.resource for call in world.workload.calls if call.verb == "watch"} == {"nodes"}
    assert {call.verb for call in world.cluster.calls if call.resource == "secrets"} == {"get"}


async def test_five_failed_probes_disconnect_and_each_grace_period_ends_by_itself(world):
    await world.start_with_cluster()
    await world.create(*machine_objects())
    await world.wait(10)
    world.line().state = "refusing"
    await world.wait(45)
    assert await is_connected(world)
    assert await world.says(Cluster, "c", "RemoteConnectionProbe") == "True/ProbeSucceeded"
    await world.wait(6)
    assert not await is_connected(world)
    assert await world.says(Cluster, "c", "RemoteConnectionProbe") == "False/ProbeFailed"
    await world.wait(240)
    assert await world.says(Machine, "m", "NodeReady") == "True/NodeReady"
    await world.wait(10)
    assert await world.says(Machine, "m", "NodeHealthy") == "Unknown/ConnectionDown"

    world.line().state = "up"
    await world.wait(30)
    assert await world.says(Machine, "m", "NodeReady") == "True/NodeReady"
    await world.set_node("m", Ready="False")
    assert await world.says(Machine, "m", "NodeReady") == "False/NodeNotReady"


async def test_a_401_has_the_secret_read_again_at_once_but_only_once(world):
    await world.start_with_cluster()
    world.cluster.calls.clear()
    world.line().state = "unauthorized"
    await world.wait(11)
    assert not await is_connected(world)
    assert [call.key.name for call in world.cluster.calls if call.resource == "secrets"] == ["c-kubeconfig"]


async def test_a_silent_cluster_delays_no_other(world):
    world.line("dead").state = "silent"
    await world.start()
    await world.create(*cluster_objects("dead"), *templates(), deployment(12, "stuck", cluster="dead"))
    began = world.cluster.clock.now()
    await world.create(*cluster_objects(), deployment())
    assert (await world.get(MachineDeployment, "d")).status.available_replicas == 2
    assert (world.cluster.clock.now() - began).total_seconds() < 1


async def test_requests_to_a_cluster_that_fell_silent_fail_at_once_until_a_probe_passes(world):
    await world.start_with_cluster()
    workload = await world.tracker.get_client(KEY)
    world.line().state = "silent"
    for seconds in (10, 0):
        began = world.cluster.clock.now()
        with pytest.raises(TransportError):
            await workload.list(Pod)
        assert round((world.cluster.clock.now() - began).total_seconds()) == seconds
    world.line().state = "up"
    await world.wait(20)
    assert await workload.list(Pod) == []


async def test_the_connection_is_released_with_the_cluster(world):
    await world.start_with_cluster()
    assert world.line().open == 1
    await world.delete(Cluster, "c")
    probes = world.line().probes
    await world.wait(100)
    assert (world.line().open, world.line().probes, world.tracker.health(KEY)) == (0, probes, remote.Health())


async def test_a_kubeconfig_that_names_a_program_is_refused(world):
    text = """
      current-context: a
      contexts: [{name: a, context: {cluster: a, user: a}}]
      clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]
      users: [{name: a, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: "true"}}}]
    """
    await world.create(kubeconfig("c", text), kubeconfig("empty", ""))
    with pytest.raises(ConfigError, match="exec is refused"):
        await (await remote.new_cluster_client("test", world.client, KEY)).__aenter__()
    with pytest.raises(ConfigError, match="under the key 'value'"):
        await remote.rest_config("test", world.client, ObjectKey(namespace="default", name="empty"))
    assert await fake.new_cluster_client("test", world.client, KEY) is world.client


async def test_local_credentials_can_be_allowed(world, tmp_path):
    class Reading(LineTracker):
        def open_transport(self, key, config):
            configs.append(config)
            return super().open_transport(key, config)

    def setup(manager):
        tracker = Reading(manager, world.line, allow_local_credentials=True)
        remote.ClusterCacheReconciler(manager.client, tracker).setup_with_manager(manager)

    configs, token = [], tmp_path / "token"
    token.write_text("t")
    text = f"""
      current-context: a
      contexts: [{{name: a, context: {{cluster: a, user: a}}}}]
      clusters: [{{name: a, cluster: {{server: "https://127.0.0.1:1"}}}}]
      users: [{{name: a, user: {{tokenFile: "{token}"}}}}]
    """
    await world.cluster.start(setup)
    await world.create(*cluster_objects(text=text))
    await world.status(Cluster, "c", initialization={"infrastructureProvisioned": True})
    [config] = configs
    async with HttpTransport(config) as transport:
        assert "127.0.0.1:1" in transport.host
    with pytest.raises(ConfigError, match="tokenFile is refused"):
        await (await remote.new_cluster_client("test", world.client, KEY)).__aenter__()


async def test_further_indexes_are_cached_and_a_watch_is_added_once_for_each_name(world):
    def setup(manager):
        world.tracker = LineTracker(
            manager, world.line, indexes=[remote.Index(Pod, "node", lambda one: one.spec.node_name)]
        )
        world.controller = remote.ClusterCacheReconciler(manager.client, world.tracker).setup_with_manager(
            manager
        )

    await world.cluster.start(setup)
    await world.create(*cluster_objects())
    await world.status(Cluster, "c", initialization={"infrastructureProvisioned": True})
    heard = []
    for _ in range(2):
        await world.tracker.watch(
            KEY, "pods", world.controller, Pod, lambda one: heard.append(one.metadata.name)
        )
    await world.create(pod("p", "n"), client=world.workload.client)
    assert (heard, names(await (await world.tracker.get_client(KEY)).list(Pod, fields={"node": "n"}))) == (
        ["p"],
        ["p"],
    )


async def test_the_limit_on_requests_ends_no_watch(world):
    await world.start_with_cluster()
    world.workload.calls.clear()
    await world.wait(60)
    assert [call for call in world.workload.calls if call.resource == "nodes"] == []


async def test_clusters_that_fall_silent_hold_no_other_up_and_lose_no_reconcile(world):
    await world.start_with_cluster(workers=5)
    dead = {"dead-1": 6, "dead-2": 3}
    for name, replicas in dead.items():
        await world.create(*cluster_objects(name), deployment(replicas, name, cluster=name))
        await world.wait(5)
    for name in dead:
        world.line(name).state = "silent"
        await world.client.patch(
            await world.get(MachineDeployment, name), MergePatch({"spec": {"replicas": 0}})
        )
    await asyncio.sleep(1)
    await world.client.create(deployment())
    await asyncio.sleep(1)
    assert (await world.get(MachineDeployment, "d")).status.available_replicas == 2
    await world.wait(11)
    waiting = [says(one, "Deleting") for one in await world.all(Machine) if one.spec.cluster_name != "c"]
    assert waiting == ["True/DrainingNode"] * sum(dead.values())


async def test_a_machine_is_drained_and_deleted_through_the_fake_tracker(world):
    def setup(manager):
        tracker = fake.FakeClusterCacheTracker(manager.client)
        MachineReconciler(manager.client, tracker).setup_with_manager(manager)

    await world.cluster.start(setup)
    await world.create(*cluster_objects(), *machine_objects(spec={"providerID": "toy://m"}), pod("p"))
    await world.status("ToyControlPlane", "c", externalManagedControlPlane=True)
    await world.create(Node.from_dict({"metadata": {"name": "m"}, "spec": {"providerID": "toy://m"}}))
    await world.delete(Machine, "m")
    for evicted in await world.client.list(Pod):
        assert evicted.metadata.deletion_timestamp
        await world.client.delete(evicted, grace_period=timedelta(0))
    await world.wait(60)
    assert (await world.get(Machine, "m"), await world.client.list(Node)) == (None, [])
