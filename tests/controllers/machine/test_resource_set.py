import hashlib
import json

import pytest

from reconcilekit import InvalidError
from reconcilekit.api.core.v1 import ConfigMap, Secret
from reconcilekit.controllers.machine import ClusterResourceSetReconciler
from reconcilekit.controllers.machine.api import Cluster, ClusterResourceSet, ClusterResourceSetBinding
from tests.controllers.machine import objects as o
from tests.controllers.machine.objects import SELECTED, manifest, resource_set, source
from tests.controllers.machine.world import add_operator, message, names


def secret(text, type_="addons.cluster.x-k8s.io/resource-set"):
    metadata = {"name": "cni", "namespace": "default"}
    return Secret.from_dict({"metadata": metadata, "type": type_, "stringData": {"a": text}})


@pytest.fixture(autouse=True)
async def _operator(world):
    def setup(manager):
        ClusterResourceSetReconciler(manager.client, add_operator(manager, world.line)).setup_with_manager(
            manager
        )

    world.cluster.install(*o.optional_crds())
    await world.cluster.start(setup)
    await world.create(*o.cluster_objects(labels=SELECTED))


async def applied(world):
    found = await world.workload.client.list(ConfigMap)
    return {one.metadata.name: one.data["v"] for one in found if "v" in one.data}


async def problem(world):
    return message(await world.get(ClusterResourceSet, "s"), "ResourcesApplied")


@pytest.mark.parametrize(("strategy", "value"), [({}, "1"), ({"strategy": "Reconcile"}, "2")])
async def test_a_change_is_applied_only_with_reconcile(world, strategy, value):
    await world.create(resource_set(**strategy))
    assert await problem(world) == "ConfigMap cni does not exist"
    await world.create(changing := source(a=manifest()))
    assert await world.says(ClusterResourceSet, "s", "ResourcesApplied") == "True/Applied"
    changing.data["a"] = manifest(value="2")
    await world.client.patch(changing)
    await world.cluster.settle()
    [record] = (await world.get(ClusterResourceSetBinding, "c")).spec.bindings[0].resources
    assert await applied(world) == {"settings": value}
    assert record.hash == "sha256:" + hashlib.sha256(manifest(value=value).encode()).hexdigest()
    world.workload.calls.clear()
    world.cluster.calls.clear()
    await world.cluster.restart()
    await world.wait(60)
    assert world.cluster.writes + world.workload.writes == []


async def test_manifests_come_as_people_write_them_and_namespaces_go_first(world):
    space = "apiVersion: v1\r\nkind: Namespace\r\nmetadata: {name: net}\r\n"
    text = f"\ufeff# the CNI\n---\n{manifest('a', namespace='net')}\n---\n# nothing\n---\n{space}"
    listed = f'{{"apiVersion": "v1", "kind": "List", "items": [{manifest("c")}]}}'
    await world.create(source(a=text, b=f"[{manifest('b')}]", c=listed), resource_set())
    assert (sorted(await applied(world)), await problem(world)) == (["a", "b", "c"], "")


async def test_once_leaves_what_is_there_and_an_unselected_or_paused_cluster_gets_nothing(world):
    await world.workload.client.create(ConfigMap.from_dict(json.loads(manifest(value="mine"))))
    await world.edit(Cluster, "c", labels={"cni": None})
    await world.create(source(a=manifest(), b=manifest("new")), resource_set())
    await world.edit(Cluster, "c", {"paused": True}, labels=SELECTED)
    assert await applied(world) == {"settings": "mine"}
    await world.edit(Cluster, "c", {"paused": None})
    assert await applied(world) == {"settings": "mine", "new": "1"}


@pytest.mark.parametrize(
    ("objects", "said"),
    [
        ([secret(manifest(), "Opaque"), resource_set(kind="Secret")], "must have the type"),
        ([source(a="kind: Secret"), resource_set()], "a has a document without an apiVersion"),
        ([source(a="a: [b"), resource_set()], "not valid YAML"),
        ([source(), resource_set()], "it has no data"),
        ([source(a=manifest()), resource_set(clusterSelector={})], "selects no Cluster"),
    ],
)
async def test_what_cannot_be_applied_is_named(world, objects, said):
    await world.create(*(type(one).from_dict(one.to_dict()) for one in objects))
    assert (said in await problem(world), await applied(world)) == (True, {})


async def test_a_refusal_holds_up_no_other_object_shows_no_secret_and_is_retried(world, caplog):
    def refuse(call):
        if call.is_write and call.key.name == "a":
            raise InvalidError("hunter2 is too short")

    with world.workload.intercept(refuse):
        await world.create(
            secret(f"{manifest('a', 'hunter2')}\n---\n{manifest('b')}"), resource_set(kind="Secret")
        )
        assert list(await applied(world)) == ["b"]
        assert await problem(world) == "Cluster c: Secret cni: ConfigMap a was refused (InvalidError)"
    await world.wait(60)
    assert (len(await applied(world)), await problem(world), "hunter2" in caplog.text) == (2, "", False)


async def test_a_cluster_gets_its_manifests_once_it_can_be_reached(world):
    world.line().state = "refusing"
    await world.wait(60)
    await world.create(source(a=manifest()), resource_set())
    assert "no connection" in await problem(world)
    world.line().state = "up"
    await world.wait(31)
    assert await applied(world) == {"settings": "1"}


async def test_sets_share_a_binding_which_goes_with_the_last_of_them_and_costs_no_object(world):
    await world.create(
        source(a=manifest()), source("csi", a=manifest("csi")), resource_set(), resource_set("t", of="csi")
    )
    await world.delete(ClusterResourceSet, "s")
    binding = await world.get(ClusterResourceSetBinding, "c")
    assert [one.cluster_resource_set_name for one in binding.spec.bindings] == ["t"]
    await world.delete(ClusterResourceSet, "t")
    assert await world.all(ClusterResourceSetBinding) == await world.all(ClusterResourceSet) == []
    assert (len(await applied(world)), names(await world.all(ConfigMap))) == (2, ["cni", "csi"])


async def test_a_cluster_that_is_made_again_gets_everything_again(world):
    await world.create(source(a=manifest()), resource_set())
    await world.delete(Cluster, "c")
    await world.workload.client.delete(ConfigMap.from_dict(json.loads(manifest())))
    await world.create(*o.cluster_objects(labels=SELECTED)[1:])
    assert await applied(world) == {"settings": "1"}
