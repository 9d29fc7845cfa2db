"""An object remembers what it was read as, so a patch needs no copy. These run on both servers."""

import copy

import pytest

from reconcilekit import Client, ConflictError, InvalidError, MergePatch, ObjectMeta, controller_of
from reconcilekit.api.core.v1 import ConfigMap
from tests.support.kinds import KINDS, Gadget, GadgetSpec, Part, config_map, gadget, key

pytestmark = pytest.mark.cluster("memory", "real", kinds=KINDS)


@pytest.fixture
def client(cluster):
    return Client(cluster.transport)


async def somebody_patches(cluster, obj, **document):
    theirs = await cluster.client.get(type(obj), obj.key)
    patch = cluster.client.patch_status if "status" in document else cluster.client.patch
    await patch(theirs, MergePatch(document))


async def test_a_patch_sends_what_changed_and_nothing_if_nothing_did(cluster, client):
    obj = await client.create(gadget(color="red", replicas=1, labels={"x": "1"}))
    obj.spec.color, obj.status.conditions[:] = "red", []
    await client.patch(obj)
    await client.patch_status(obj)
    assert [call.verb for call in cluster.writes] == ["create"]
    await somebody_patches(cluster, obj, spec={"replicas": 2})
    obj.spec.color = None
    del obj.metadata.labels["x"]
    await client.patch(obj)
    assert (obj.spec.to_dict(), obj.metadata.labels) == ({"replicas": 2}, {})


@pytest.mark.parametrize(
    "order", [("patch", "patch_status"), ("patch_status", "patch"), ("update", "update_status")]
)
async def test_edits_to_the_other_part_stay_pending(cluster, client, order):
    obj = await client.create(gadget())
    obj.spec.color, obj.status.phase, obj.metadata.labels["x"] = "red", "Up", "1"
    for write in order:
        await getattr(client, write)(obj)
    stored = await cluster.client.get(Gadget, obj.key)
    assert (stored.spec.color, stored.status.phase, stored.metadata.labels) == ("red", "Up", {"x": "1"})
    assert stored == obj


async def test_the_status_of_a_new_object_stays_pending(cluster, client):
    obj = gadget()
    obj.status.phase = "Up"
    await client.patch_status(await client.create(obj))
    assert (await cluster.client.get(Gadget, obj.key)).status.phase == "Up"


@pytest.mark.parametrize("send", ["patch_status", "update_status", "apply_status"])
async def test_pending_edits_conflict_if_somebody_else_changed_their_part(cluster, client, send):
    obj = await client.create(gadget())
    obj.spec.color, obj.status.phase = "red", "Up"
    await somebody_patches(cluster, obj, status={"replicas": 7})
    await client.patch(obj)
    obj.spec.color = "blue"
    await client.patch(obj)
    with pytest.raises(ConflictError):
        await getattr(client, send)(obj)


async def test_nested_models_and_lists_keep_their_identity(cluster, client):
    spec = GadgetSpec(parts=[Part(name="a"), Part(name="b")])
    obj = await client.create(Gadget(metadata=ObjectMeta(name="a", namespace="default"), spec=spec))
    parts, second, status, labels = spec.parts, spec.parts[1], obj.status, obj.metadata.labels
    await somebody_patches(cluster, obj, spec={"parts": [{"name": "b"}, {"name": "a"}]})
    spec.color = "red"
    await client.patch(obj)
    second.weight, status.phase, labels["x"] = 5, "Up", "1"
    parts.append(Part(name="c"))
    await client.patch_status(await client.patch(obj))
    stored = await cluster.client.get(Gadget, obj.key)
    assert stored.spec.to_dict()["parts"] == [{"name": "b", "weight": 5}, {"name": "a"}, {"name": "c"}]
    assert (stored.status.phase, stored.metadata.labels) == ("Up", {"x": "1"})


async def test_a_refresh_leaves_what_was_borrowed_from_elsewhere_alone(cluster, client):
    template, labels = await client.create(gadget("template", color="red")), {"x": "1"}
    await client.create(gadget("b", replicas=3, labels={"y": "2"}))
    borrower = await client.get(Gadget, key("b"))
    await somebody_patches(
        cluster, borrower, metadata={"labels": {"z": "3"}}, spec={"parts": [{"name": "p"}]}
    )
    borrower.spec, borrower.metadata.labels = template.spec, labels
    await client.patch(borrower)
    assert (len(borrower.spec.parts), borrower.metadata.labels) == (1, {"x": "1", "z": "3"})
    assert (template.spec.to_dict(), labels) == ({"color": "red"}, {"x": "1"})


async def test_a_copy_remembers_the_same_baseline(cluster, client):
    twin = copy.deepcopy(await client.create(gadget(color="red")))
    await client.patch(twin)
    assert len(cluster.writes) == 1


async def test_replacing_a_list_cannot_erase_another_writers_entry(cluster, client):
    obj = await client.create(gadget())
    await somebody_patches(cluster, obj, metadata={"finalizers": ["a.io/theirs"]})
    obj.metadata.finalizers.append("a.io/ours")
    with pytest.raises(ConflictError):
        await client.patch(obj)
    await client.patch(obj, optimistic_lock=False)
    assert obj.metadata.finalizers == ["a.io/ours"]


async def test_the_lock_can_be_asked_for_but_needs_a_version(cluster, client):
    obj = await client.create(gadget())
    await somebody_patches(cluster, obj, spec={"replicas": 2})
    obj.spec.color = "red"
    with pytest.raises(ConflictError):
        await client.patch(obj, optimistic_lock=True)
    with pytest.raises(ValueError, match="no resourceVersion"):
        await client.patch(gadget(color="red"), optimistic_lock=True)


async def test_edits_never_land_on_a_re_created_object(cluster, client):
    old = await client.create(gadget())
    await cluster.client.delete(gadget())
    new = await cluster.client.create(gadget())
    old.spec.color, old.status.phase = "red", "Up"
    for patch in (client.patch, client.patch_status):
        with pytest.raises((ConflictError, InvalidError)):
            await patch(old)
    assert await cluster.client.get(Gadget, new.key) == new


async def test_create_or_patch_says_what_it_did(cluster, client):
    async def ensure(color, phase):
        upsert = client.create_or_patch(Gadget, key("a"))
        async with upsert as obj:
            obj.spec.color, obj.status.phase = color, phase
        stored = await cluster.client.get(Gadget, key("a"))
        assert (stored.spec.color, stored.status.phase) == (color, phase)
        return upsert.outcome

    steps = [("red", "Up"), ("red", "Up"), ("blue", "Up"), ("blue", "Down"), ("red", "Up")]
    assert [await ensure(*step) for step in steps] == [
        "created",
        "unchanged",
        "updated",
        "updatedStatusOnly",
        "updatedStatus",
    ]


async def test_create_or_update_sets_the_owner_and_does_not_retry_a_conflict(cluster, client):
    owner = await client.create(gadget())
    for value, outcome in (("1", "created"), ("1", "unchanged"), ("2", "updated")):
        upsert = client.create_or_update(ConfigMap, key("a"), owner=owner)
        async with upsert as child:
            child.data["k"] = value
        assert (upsert.outcome, controller_of(child).uid) == (outcome, owner.metadata.uid)
    with pytest.raises(ConflictError):  # noqa: PT012
        async with client.create_or_update(ConfigMap, key("a")) as child:
            child.data["k"] = "3"
            await cluster.client.update(config_map(k="theirs"))


async def test_create_or_patch_writes_nothing_after_an_error_or_a_new_name(cluster, client):
    with pytest.raises(ValueError, match="must keep its name"):
        async with client.create_or_patch(ConfigMap, key("a")) as child:
            child.metadata.name = "b"
    with pytest.raises(ZeroDivisionError):
        async with client.create_or_patch(ConfigMap, key("a")) as child:
            child.data["k"] = str(1 / 0)
    assert cluster.writes == []


async def test_a_change_to_one_part_does_not_make_pending_edits_to_the_other_conflict(cluster, client):
    obj = await client.create(gadget(replicas=1))
    obj.status.phase = "Scaling"
    await client.scale(obj, 2)
    await client.patch(obj, MergePatch({"metadata": {"labels": {"x": "1"}}}))
    await client.patch_status(obj)
    assert (await cluster.client.get(Gadget, obj.key)).status.phase == "Scaling"


async def test_both_parts_can_be_contested_at_once(cluster, client):
    obj = await client.create(gadget())
    obj.spec.parts.append(Part(name="ours"))
    obj.status.phase = "Up"
    await somebody_patches(cluster, obj, status={"replicas": 7})
    await client.patch(obj, MergePatch({}))
    await somebody_patches(cluster, obj, spec={"parts": [{"name": "theirs"}]})
    await client.patch(obj, MergePatch({}))
    for send in (client.patch, client.patch_status):
        with pytest.raises(ConflictError):
            await send(obj)


@pytest.mark.parametrize("write", ["patch", "update", "apply"])
async def test_an_edit_made_while_a_write_is_under_way_stays_pending(cluster, client, write):
    obj = await client.create(gadget())
    obj.spec.color = "red"
    with cluster.intercept(lambda call: obj.spec.parts.append(Part(name="late"))):
        await getattr(client, write)(obj)
    await getattr(client, write)(obj)
    stored = await cluster.client.get(Gadget, obj.key)
    assert stored.spec.to_dict() == {"color": "red", "parts": [{"name": "late"}]}


async def test_such_an_edit_cannot_erase_another_writers_entry(cluster, client):
    obj = await client.create(gadget())
    await somebody_patches(cluster, obj, spec={"parts": [{"name": "theirs"}]})
    obj.spec.color = "red"
    with cluster.intercept(lambda call: obj.spec.parts.append(Part(name="late"))):
        await client.patch(obj)
    with pytest.raises(ConflictError):
        await client.patch(obj)


async def test_a_write_leaves_json_that_was_borrowed_from_elsewhere_alone(cluster, client):
    parent = await client.get(gadget().gvk, (await client.create(gadget("parent", color="red"))).key)
    child = await client.get(parent.gvk, (await client.create(gadget("child"))).key)
    await somebody_patches(cluster, gadget("child"), spec={"replicas": 2})
    child["spec"] = parent["spec"]
    await client.patch(child)
    assert (parent["spec"], child["spec"]) == ({"color": "red"}, {"color": "red", "replicas": 2})
    spec = child["spec"]
    for replicas in (3, 4):
        spec["replicas"] = replicas
        await client.patch(child)
    assert (await cluster.client.get(Gadget, child.key)).spec.replicas == 4


async def test_an_assignment_that_changes_nothing_is_still_applied_after_another_write(cluster, client):
    await client.apply(gadget(color="red"))
    obj = await client.get(Gadget, key("a"))
    obj.spec.color, obj.status.phase = "red", "Up"
    await client.apply(await client.patch_status(obj))
    assert obj.spec.color == "red"


async def test_an_assignment_that_changes_nothing_is_applied_to_an_unstructured_object_too(client):
    applied = await client.apply(gadget(color="red"))
    obj = await client.get(applied.gvk, applied.key)
    obj["spec"] = {"color": "red"}
    assert (await client.apply(obj)).get("spec") == {"color": "red"}


async def test_applying_again_does_not_undo_a_patch_in_between(client):
    obj = await client.apply(gadget(color="red", replicas=1, labels={"x": "1"}))
    obj.spec.color, obj.spec.replicas = "blue", None
    await client.apply(await client.patch(obj))
    assert (obj.spec.to_dict(), obj.metadata.labels) == ({"color": "blue"}, {"x": "1"})
