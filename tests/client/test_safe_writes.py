"""A write reaches no further than it was asked to, and loses nothing that it did not mean to remove."""

import pytest

from reconcilekit import (
    Client,
    ConflictError,
    GroupVersionKind,
    InvalidError,
    MergePatch,
    ObjectMeta,
    matches_labels,
    set_controller_reference,
)
from reconcilekit.api.core.v1 import Binding, ConfigMap, ObjectReference, Pod, Secret
from reconcilekit.cache import NotCachedError
from reconcilekit.client import ApiError
from reconcilekit.codegen import crd_from_model
from reconcilekit.model import AlreadyOwnedError, Resource, field, resource
from tests.support.kinds import KINDS, Gadget, GadgetStatus, Part, Zone, config_map, gadget, key, names


@resource("test.reconcilekit.dev/v1")
class Release(Resource):
    values: dict = field(factory=dict)


pytestmark = pytest.mark.cluster("memory", "real", kinds=[*KINDS, Release])
only_real = pytest.mark.cluster("real", kinds=KINDS)
only_memory = pytest.mark.cluster("memory", kinds=KINDS)


@pytest.fixture
def client(cluster):
    return Client(cluster.transport)


def verbs(cluster):
    return [call.verb for call in cluster.calls if call.verb != "discover"]


@pytest.mark.parametrize("method", ["create_or_patch", "create_or_update"])
async def test_an_upsert_leaves_a_strangers_object_alone_unless_told_to_adopt(cluster, client, method):
    owner, other = await client.create(gadget("owner")), await client.create(gadget("other"))
    theirs, taken = await client.create(config_map("theirs", prices="1")), config_map("taken")
    set_controller_reference(taken, owner=other)
    await client.create(taken)
    for name, adopt in (("theirs", False), ("taken", False), ("taken", True)):
        with pytest.raises(AlreadyOwnedError, match=f"ConfigMap default/{name}"):
            async with getattr(client, method)(ConfigMap, key(name), owner=owner, adopt=adopt) as child:
                child.data = {}
    assert await client.get(ConfigMap, theirs.key) == theirs
    async with getattr(client, method)(ConfigMap, theirs.key, owner=owner, adopt=True):
        pass
    assert names(await client.list(ConfigMap, owner=owner)) == ["theirs"]


@only_memory
@pytest.mark.parametrize("propagation", ["Foreground", "Orphan"])
async def test_an_upsert_does_not_undo_the_garbage_collectors_work(cluster, client, propagation):
    owner = await client.create(gadget(finalizers=["a.io/slow"]))
    await client.delete(owner, propagation=propagation)
    async with (upsert := client.create_or_patch(ConfigMap, key("a"), owner=owner)) as child:
        child.data["k"] = "v"
    assert (upsert.outcome, await client.find(ConfigMap, key("a"))) == ("unchanged", None)


@only_memory
async def test_an_upsert_repairs_a_child_that_a_filtered_cache_hides(cluster):
    manager = await cluster.start(lambda manager: manager.cache.configure(ConfigMap, labels="app=shop"))
    await cluster.client.create(config_map(password="chosen"))
    async with manager.client.create_or_patch(ConfigMap, key("a")) as child:
        child.metadata.labels["app"] = "shop"
        child.data.setdefault("password", "generated")
    assert (await manager.client.get(ConfigMap, key("a"))).data == {"password": "chosen"}


@only_memory
async def test_an_absent_selector_is_refused_and_an_omitted_one_means_all(client):
    await client.create(config_map())
    for ask in (client.list, client.delete_all):
        with pytest.raises(TypeError, match="selector is None"):
            await ask(ConfigMap, namespace="default", labels=None)
    with pytest.raises(TypeError, match="selector is None"):
        matches_labels(None)
    assert names(await client.list(ConfigMap, namespace="default")) == ["a"]


@only_memory
async def test_delete_all_cannot_keep_a_cluster_scoped_kind_to_a_namespace(client):
    await client.create(Zone(metadata=ObjectMeta(name="a")))
    for attempt in (
        client.delete_all(Zone, namespace="x"),
        client.with_options(namespace="x").delete_all(Zone),
    ):
        with pytest.raises(ValueError, match="cluster-scoped"):
            await attempt
    assert names(await client.list(Zone)) == ["a"]


@only_memory
async def test_reads_that_go_to_the_server_keep_to_the_managers_namespaces(cluster):
    for namespace in ("default", "kube-public", "kube-system"):
        await cluster.client.create(config_map(namespace, namespace))
    manager = await cluster.start(lambda manager: None, namespaces=["default", "kube-system"])
    kind = GroupVersionKind("", "v1", "ConfigMap")
    assert names(await manager.client.list(kind)) == ["default", "kube-system"]
    for read in (manager.client.list(kind, namespace="kube-public"), manager.client.get(kind, key("a", "x"))):
        with pytest.raises(NotCachedError, match="api_reader"):
            await read
    assert len(await manager.api_reader.list(kind)) == 3


async def test_a_field_that_the_server_would_drop_is_an_error(cluster, client):
    @resource("test.reconcilekit.dev/v1")
    class Older(Resource):
        status: GadgetStatus = field(factory=GadgetStatus)

    crd = crd_from_model(Older)
    del crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]["phase"]
    cluster.install(crd)
    obj = await client.create(Older(metadata=ObjectMeta(name="a", namespace="default")))
    obj.status.phase = "Up"
    with pytest.raises(ApiError, match=r"status\.phase.*upgrade the CRD"):
        await client.patch_status(obj)
    await client.patch_status(obj, field_validation="Warn")
    assert obj.status.phase is None


async def test_a_patch_conflicts_only_on_a_field_that_somebody_else_changed(cluster, client):
    ours = await client.create(gadget(color="red"))
    cluster.calls.clear()
    ours.metadata.labels["first"] = "1"
    await client.patch(ours)
    assert verbs(cluster) == ["patch"]
    await cluster.client.patch(gadget(), MergePatch({"spec": {"replicas": 2, "color": "blue"}}))
    ours.metadata.labels["second"], ours.spec.color = "2", "blue"
    await client.patch(ours)
    assert (ours.spec.replicas, len(ours.metadata.labels)) == (2, 2)
    await cluster.client.patch(gadget(), MergePatch({"metadata": {"labels": {"third": "theirs"}}}))
    ours.metadata.labels["third"] = "ours"
    with pytest.raises(ConflictError):
        await client.patch(ours)
    assert (await client.patch(ours, optimistic_lock=False)).metadata.labels["third"] == "ours"


@only_memory
async def test_no_write_stores_what_a_transform_made_of_an_object(cluster):
    def drop_weights(obj):
        for part in obj.spec.parts:
            part.weight = None

    await cluster.client.create(gadget(parts=[Part(name="p", weight=3)]))
    manager = await cluster.start(lambda manager: manager.cache.configure(Gadget, transform=drop_weights))
    for write in (manager.client.update, manager.client.patch, manager.client.apply):
        obj = await manager.client.get(Gadget, key("a"))
        obj.spec.parts.append(Part(name="q"))
        with pytest.raises(ValueError, match=r"transform changed spec\.parts"):
            await write(obj)
    obj = await manager.client.get(Gadget, key("a"))
    obj.metadata.finalizers.append("a.io/other-lists-are-fine")
    assert (await manager.client.patch(obj)).spec.parts[0].weight == 3


async def test_a_null_among_free_form_values_is_stored(client):
    for values in ({"replicas": 1}, {"a/b": None, "probe": {"http": None}}, {"probe": None}, {}):
        async with client.create_or_patch(Release, key("a")) as release:
            release.values = values
        assert (await client.get(Release, key("a"))).values == values


async def test_a_deleted_object_can_be_created_again(client):
    obj = await client.create(config_map(v="1"))
    first = obj.metadata.uid
    await client.delete(obj)
    obj.data = {"v": "2"}
    await client.create(obj)
    assert (obj.data, obj.metadata.uid == first) == ({"v": "2"}, False)


@pytest.mark.parametrize("method", ["create", "apply"])
async def test_two_new_objects_may_share_their_metadata(client, method):
    metadata = ObjectMeta(name="twin", namespace="default")
    config, secret = ConfigMap(metadata=metadata), Secret(metadata=metadata)
    for obj in (config, secret):
        await getattr(client, method)(obj)
    assert (
        config.metadata.uid == (await client.get(ConfigMap, config.key)).metadata.uid != secret.metadata.uid
    )


@only_real
async def test_a_binding_is_intact_after_it_is_created(client):
    metadata = {"name": "bound", "namespace": "default"}
    await client.create(
        Pod.from_dict({"metadata": metadata, "spec": {"containers": [{"name": "a", "image": "a"}]}})
    )
    binding = await client.create(Binding(metadata=ObjectMeta(**metadata), target=ObjectReference(name="n1")))
    assert (binding.metadata.name, binding.target.name) == ("bound", "n1")


@only_real
@pytest.mark.parametrize("value", [{"password": "correct-horse"}, ["correct-horse"]])
async def test_a_refusal_does_not_quote_a_secrets_value(client, value):
    secret = Secret.from_dict({"metadata": {"name": "a", "namespace": "default"}, "stringData": {"k": value}})
    for write in (client.apply, client.create):
        with pytest.raises(ApiError) as refusal:
            await write(secret)
        assert "correct-horse" not in f"{refusal.value} {refusal.value.causes}"


@only_real
async def test_a_deletion_takes_the_dependents_along_as_kubectl_does(client):
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}}
    kind = GroupVersionKind("batch", "v1", "Job")
    for propagation, finalizers in ((None, None), ("Orphan", ["orphan"])):
        async with client.create_or_patch(kind, key("a")) as job:
            job["spec"] = {"template": template}
        await client.delete(job, propagation=propagation)
        left = await client.find(kind, job.key)
        assert (left and left.metadata.finalizers) == finalizers


@only_real
async def test_an_upsert_still_reports_a_change_to_an_immutable_field(client):
    async def ensure(value):
        async with client.create_or_patch(ConfigMap, key("a")) as config:
            config.immutable, config.data = True, {"v": value}

    await ensure("1")
    with pytest.raises(InvalidError, match="immutable"):
        await ensure("2")


async def test_closing_a_view_of_a_client_leaves_the_client_open(control_plane):
    async with Client(control_plane.config) as client:
        async with client.with_options(namespace="default"):
            pass
        assert await client.server_version()
