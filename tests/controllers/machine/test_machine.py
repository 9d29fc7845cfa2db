import pytest

from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine.api import Machine, MachineDeployment
from tests.controllers.machine.objects import PREFIX, cluster_objects, deployment, machine_objects, new_image
from tests.controllers.machine.world import message, owners, says


@pytest.fixture(autouse=True)
async def _cluster(world):
    await world.start_with_cluster(provider=False)


async def test_a_machine_goes_through_its_phases(world):
    async def state():
        machine = await world.get(Machine, "m")
        return machine.status.phase, says(machine, "NodeReady"), says(machine, "Ready")

    await world.create(*machine_objects())
    assert await state() == ("Pending", "Unknown/InspectionFailed", "False/NotReady")
    assert owners(await world.get(Machine, "m")) == [("Cluster", False)]
    assert (
        owners(await world.get("ToyConfig", "m"))
        == owners(await world.get("ToyMachine", "m"))
        == [("Machine", True)]
    )
    await world.status("ToyConfig", "m", initialization={"dataSecretCreated": True})
    assert (await state())[0] == "Pending"
    await world.status("ToyConfig", "m", dataSecretName="first")
    await world.status("ToyConfig", "m", dataSecretName="second")
    addresses = [{"type": "InternalIP", "address": "10.0.0.1"}]
    await world.status(
        "ToyMachine", "m", initialization={"provisioned": True}, addresses=addresses, failureDomain="a"
    )
    assert (await state())[0] == "Provisioning"
    await world.edit("ToyMachine", "m", {"providerID": "toy://zone/m", "failureDomain": "a"})
    await world.join("alike", "toy://other/m")
    assert await state() == ("Provisioned", "Unknown/InspectionFailed", "Unknown/ReadyUnknown")
    await world.wait(5)
    await world.join("n", "toy://zone/m")
    assert await state() == ("Running", "True/NodeReady", "True/Ready")
    machine = await world.get(Machine, "m")
    assert (machine.spec.bootstrap.data_secret_name, machine.spec.failure_domain) == ("first", "a")
    assert (machine.status.addresses, machine.status.failure_domain, machine.status.node_ref.name) == (
        addresses,
        "a",
        "n",
    )
    assert machine.status.last_updated > machine.metadata.creation_timestamp
    assert "SuccessfulSetNodeRef" in await world.events("m")


async def test_given_bootstrap_data_latches_at_once(world):
    await world.create(
        *machine_objects(spec={"bootstrap": {"dataSecretName": "mine"}}, labels={PREFIX + "pool-name": "p"})
    )
    machine = await world.get(Machine, "m")
    assert (machine.status.phase, says(machine, "BootstrapConfigReady")) == (
        "Provisioning",
        "True/DataSecretProvided",
    )
    assert owners(machine) == []


async def test_two_nodes_with_one_provider_id_are_an_error(world):
    await world.join("twin", "toy://m")
    await world.join("m")
    await world.create(*machine_objects(spec={"providerID": "toy://m"}))
    machine = await world.get(Machine, "m")
    assert machine.status.node_ref is None
    assert "m and twin" in message(machine, "NodeReady")


async def test_the_node_gets_and_loses_only_what_is_the_machines(world):
    passed = [
        "node-role.kubernetes.io/worker",
        "a.node-restriction.kubernetes.io/x",
        "node.cluster.x-k8s.io/y",
    ]
    labels = dict.fromkeys([*passed, "app", "mynode.cluster.x-k8s.io/z"], "1")
    await world.create(*machine_objects(spec={"providerID": "toy://m"}, labels=labels, annotations=labels))
    await world.status("ToyMachine", "m", interruptible=True)
    await world.join(
        "m",
        taints=[
            {"key": key, "effect": "NoSchedule"} for key in ("node.cluster.x-k8s.io/uninitialized", "theirs")
        ],
    )
    node = await world.get(Node, "m")
    assert node.metadata.annotations == {
        PREFIX + "cluster-name": "c",
        PREFIX + "cluster-namespace": "default",
        PREFIX + "machine": "m",
        PREFIX + "labels-from-machine": ",".join(sorted([*passed, PREFIX + "interruptible"])),
        PREFIX + "annotations-from-machine": "node.cluster.x-k8s.io/y",
        "node.cluster.x-k8s.io/y": "1",
    }
    assert [taint.key for taint in node.spec.taints] == ["theirs"]
    await world.edit(Node, "m", labels={"node-role.kubernetes.io/theirs": ""})
    await world.edit(Machine, "m", labels=dict.fromkeys(passed), annotations=dict.fromkeys(passed))
    node = await world.get(Node, "m")
    assert node.metadata.labels == {"node-role.kubernetes.io/theirs": "", PREFIX + "interruptible": ""}
    assert "node.cluster.x-k8s.io/y" not in node.metadata.annotations


async def test_a_machine_of_a_former_revision_is_outdated_until_that_is_rolled_back(world):
    async def state():
        node = await world.get(Node, name)
        return await world.says(Machine, name, "UpToDate"), [taint.effect for taint in node.spec.taints]

    await world.create(deployment(1))
    await world.provision_all()
    name = (await world.all(Machine))[0].metadata.name
    assert (await world.get(Node, name)).metadata.annotations[PREFIX + "owner-kind"] == "MachineSet"
    await world.edit(MachineDeployment, "d", new_image())
    assert await state() == ("False/NotUpToDate", ["PreferNoSchedule"])
    await world.edit(MachineDeployment, "d", new_image("t"))
    assert await state() == ("True/UpToDate", [])
    await world.status(Node, name, nodeInfo={"kubeletVersion": "v1.32.0"})
    assert await state() == ("False/Updating", [])


async def test_node_conditions_reach_the_machine(world):
    await world.create(*machine_objects())
    await world.provision("m")
    await world.set_node("m", DiskPressure="True")
    machine = await world.get(Machine, "m")
    assert (says(machine, "NodeReady"), says(machine, "NodeHealthy")) == (
        "True/NodeReady",
        "False/NodeNotHealthy",
    )
    await world.set_node("m", Ready="Unknown")
    assert await world.says(Machine, "m", "NodeHealthy") == "Unknown/NodeHealthyUnknown"
    await world.delete(Node, "m")
    assert await world.says(Machine, "m", "NodeReady") == "False/NodeDeleted"


async def test_being_disconnected_holds_up_no_provisioning(world):
    world.line().state = "refusing"
    await world.wait(60)
    await world.create(*machine_objects())
    await world.provision("m")
    assert (await world.get(Machine, "m")).status.phase == "Provisioned"


async def test_availability_waits_for_gates_and_then_for_min_ready_seconds(world):
    await world.create(
        *machine_objects(spec={"minReadySeconds": 30, "readinessGates": [{"conditionType": "Theirs"}]})
    )
    await world.provision("m")
    assert await world.says(Machine, "m", "Available") == "False/NotReady"
    await world.edit(Machine, "m", {"readinessGates": None})
    await world.wait(28)
    assert await world.says(Machine, "m", "Available") == "False/WaitingForMinReadySeconds"
    await world.wait(2)
    assert await world.says(Machine, "m", "Available") == "True/Available"


async def test_a_control_plane_machine_reports_when_its_certificates_expire(world):
    key = "machine.cluster.x-k8s.io/certificates-expiry"
    await world.create(*machine_objects(labels={PREFIX + "control-plane": ""}))
    for kind, year in (("ToyConfig", 2031), (Machine, 2032)):
        await world.edit(kind, "m", annotations={key: f"{year}-01-01T00:00:00Z"})
        assert (await world.get(Machine, "m")).status.certificates_expiry_date.year == year


@pytest.mark.parametrize(
    ("kubelet", "is_current"),
    [("v1.33.0-eks-5e0fdde", True), ("v1.33.0+k3s1", True), ("v1.33.0-rc.1", False), ("v1.33.01", False)],
)
async def test_a_kubelet_may_add_its_distributions_suffix_to_the_version(world, kubelet, is_current):
    await world.create(deployment(1))
    await world.provision_all()
    name = (await world.all(Machine))[0].metadata.name
    await world.status(Node, name, nodeInfo={"kubeletVersion": kubelet})
    assert await world.says(Machine, name, "UpToDate") == (
        "True/UpToDate" if is_current else "False/Updating"
    )


async def test_a_node_is_noticed_before_the_control_plane_is_initialized(world):
    await world.create(*cluster_objects("young"), *machine_objects(spec={"clusterName": "young"}))
    await world.status("ToyCluster", "young", initialization={"provisioned": True})
    await world.provision("m")
    machine = await world.get(Machine, "m")
    assert (machine.status.node_ref.name, says(machine, "NodeReady")) == ("m", "Unknown/InspectionFailed")
