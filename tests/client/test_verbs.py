"""Every verb against the real API server."""

import logging
from datetime import timedelta

import pytest

from reconcilekit import (
    AlreadyExistsError,
    Client,
    Config,
    ConflictError,
    ForbiddenError,
    GroupVersionKind,
    InvalidError,
    JsonPatch,
    KindNotServedError,
    MergePatch,
    NotFoundError,
    ObjectKey,
    ObjectMeta,
    Resource,
    StrategicMergePatch,
    TooManyRequestsError,
    Unstructured,
    metadata_only,
    remove_finalizer,
    resource,
)
from reconcilekit.api.apps.v1 import Deployment
from reconcilekit.api.authentication.v1 import TokenRequest, TokenRequestSpec
from reconcilekit.api.autoscaling.v1 import Scale
from reconcilekit.api.core.v1 import ConfigMap, Container, Pod, PodSpec, Secret, ServiceAccount
from reconcilekit.api.policy.v1 import PodDisruptionBudget
from reconcilekit.client import UnsupportedMediaTypeError
from tests.support.kinds import KINDS, Gadget, Note, Zone, config_map, gadget, key, names
from tests.support.observing import logged


@pytest.fixture(scope="module", autouse=True)
def _kinds(control_plane):
    control_plane.install(*KINDS)


def pod(namespace, name="p"):
    spec = PodSpec(containers=[Container(name="c", image="i")], node_name="n")
    return Pod(metadata=ObjectMeta(name=name, namespace=namespace, labels={"app": name}), spec=spec)


async def test_an_object_is_created_read_and_deleted(client, namespace):
    created = gadget("a", namespace, color="red")
    assert await client.create(created) is created
    assert created.metadata.uid
    assert await client.get(Gadget, "a", namespace=namespace) == created
    with pytest.raises(AlreadyExistsError) as caught:
        await client.create(gadget("a", namespace))
    assert not isinstance(caught.value, ConflictError)
    assert await client.delete(created)
    assert await client.find(Gadget, created.key) is None
    assert not await client.delete(created, missing_ok=True)
    with pytest.raises(NotFoundError):
        await client.delete(created)


async def test_lists_filter_page_and_fill_in_the_kind(client, namespace):
    owner = await client.create(gadget("owner", namespace))
    await client.create(config_map("a", namespace, labels={"x": "1"}))
    await client.create(config_map("b", namespace, labels={"x": "2"}))
    async with client.create_or_patch(ConfigMap, key("c", namespace), owner=owner):
        pass
    assert names(await client.list(ConfigMap, namespace=namespace, labels="x in (1,3)")) == ["a"]
    assert names(await client.list(ConfigMap, namespace=namespace, fields={"metadata.name": "b"})) == ["b"]
    assert await client.list(ConfigMap, namespace=namespace, fields={"metadata.name": "b,x=y"}) == []
    assert names(await client.list(ConfigMap, owner=owner)) == ["c"]
    (first,) = await client.list(GroupVersionKind("", "v1", "ConfigMap"), namespace=namespace, limit=1)
    assert (type(first), first.to_dict()["kind"]) == (Unstructured, "ConfigMap")


async def test_a_watch_tells_of_changes_from_now_on(client, namespace):
    await client.create(config_map("before", namespace))
    async with client.watch(ConfigMap, namespace=namespace) as changes:
        await client.delete(await client.create(config_map("a", namespace)))
        seen = [await anext(changes), await anext(changes)]
    assert [(change.type, change.obj.metadata.name) for change in seen] == [("ADDED", "a"), ("DELETED", "a")]


async def test_metadata_can_be_read_and_patched_but_not_created_or_updated(client, namespace):
    full = await client.create(config_map("a", namespace, k="v"))
    (partial,) = await client.list(metadata_only(ConfigMap), namespace=namespace)
    assert partial == await client.get(metadata_only(ConfigMap), full.key)
    partial.metadata.labels["x"] = "1"
    await client.patch(partial)
    assert (partial.gvk, sorted(partial.to_dict())) == (full.gvk, ["apiVersion", "kind", "metadata"])
    stored = await client.get(ConfigMap, full.key)
    assert (stored.data, stored.metadata.labels) == ({"k": "v"}, {"x": "1"})
    for write in (client.create, client.update):
        with pytest.raises(TypeError, match="only metadata"):
            await write(partial)


async def test_update_conflicts_when_stale_and_keeps_undeclared_fields(client, namespace):
    @resource("v1", kind="ConfigMap")
    class Bare(Resource):
        pass

    stale = await client.create(config_map("a", namespace, k="v"))
    bare = await client.get(Bare, stale.key)
    bare.metadata.labels["x"] = "1"
    await client.update(bare)
    assert (await client.get(ConfigMap, stale.key)).data == {"k": "v"}
    with pytest.raises(ConflictError):
        await client.update(stale)


async def test_an_update_without_a_version_overwrites_a_config_map_but_not_a_custom_resource(
    client, namespace
):
    await client.create(config_map("a", namespace, k="v"))
    assert (await client.update(config_map("a", namespace, k="w"))).data == {"k": "w"}
    await client.create(gadget("a", namespace))
    with pytest.raises(InvalidError) as caught:
        await client.update(gadget("a", namespace))
    assert [cause.field for cause in caught.value.causes] == ["metadata.resourceVersion"]


async def test_each_type_of_patch(client, namespace):
    obj = await client.create(gadget("a", namespace, color="red"))
    await client.patch(obj, MergePatch({"spec": {"color": None, "replicas": 1}}))
    await client.patch(obj, JsonPatch([{"op": "replace", "path": "/spec/replicas", "value": 2}]))
    assert obj.spec.to_dict() == {"replicas": 2}
    with pytest.raises(InvalidError):
        await client.patch(obj, JsonPatch([{"op": "test", "path": "/spec/replicas", "value": 9}]))
    with pytest.raises(UnsupportedMediaTypeError):
        await client.patch(obj, StrategicMergePatch({}))
    built_in = await client.create(config_map("a", namespace, finalizers=["a.io/x"]))
    await client.patch(built_in, StrategicMergePatch({"metadata": {"finalizers": ["a.io/y"]}}))
    assert sorted(built_in.metadata.finalizers) == ["a.io/x", "a.io/y"]


async def test_apply_creates_owns_and_drops_what_it_leaves_out(client, namespace):
    await client.apply(gadget("a", namespace, color="red", replicas=1))
    applied = await client.apply(gadget("a", namespace, color="red"))
    assert applied.spec.to_dict() == {"color": "red"}
    assert [entry.manager.partition("/")[2] for entry in applied.metadata.managed_fields] == ["main"]
    with pytest.raises(ConflictError):
        await client.apply(gadget("a", namespace, color="blue"), field_manager="other")
    forced = await client.apply(gadget("a", namespace, color="blue"), field_manager="other", force=True)
    forced.status.phase = "Up"
    await client.apply_status(forced)
    stored = await client.get(Gadget, forced.key)
    assert (stored.spec.color, stored.status.phase) == ("blue", "Up")


async def test_applying_an_object_that_was_read_claims_only_what_was_assigned(client, namespace):
    await client.create(gadget("a", namespace, color="red", replicas=1), field_manager="creator")
    obj = await client.get(Gadget, key("a", namespace))
    obj.spec.color = obj.spec.color
    await client.apply(obj)
    obj.metadata.labels["x"] = "1"
    await client.apply(obj)
    (ours,) = (entry for entry in obj.metadata.managed_fields if entry.manager.endswith("/main"))
    assert ours.fields_v1 == {"f:metadata": {"f:labels": {"f:x": {}}}, "f:spec": {"f:color": {}}}
    await client.delete(await client.get(Gadget, obj.key))
    with pytest.raises(ConflictError):
        await client.apply(obj)


async def test_main_writes_ignore_the_status_and_status_writes_the_spec(client, namespace):
    obj = await client.create(gadget("a", namespace, color="red"))
    obj.spec.color, obj.status.phase = "blue", "Up"
    await client.update_status(obj)
    stored = await client.get(Gadget, obj.key)
    assert (stored.spec.color, stored.status.phase, stored.metadata.generation) == ("red", "Up", 1)
    obj.status.phase = "Down"
    await client.update(obj)
    stored = await client.get(Gadget, obj.key)
    assert (stored.spec.color, stored.status.phase, stored.metadata.generation) == ("blue", "Up", 2)


async def test_without_a_status_subresource_the_status_goes_with_the_rest(client, namespace):
    note = await client.create(Note(metadata=ObjectMeta(name="a", namespace=namespace)))
    note.status.phase = "Up"
    with pytest.raises(TypeError, match="no status subresource"):
        await client.patch_status(note)
    await client.patch(note)
    assert (await client.get(Note, note.key)).status.phase == "Up"


async def test_the_scale_subresource_takes_every_verb_and_refreshes_its_object(client, namespace):
    custom = await client.create(gadget("a", namespace, replicas=1))
    await client.scale(custom, 2)
    assert custom.spec.replicas == 2
    template = {"metadata": {"labels": {"a": "b"}}, "spec": pod(namespace).spec}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    obj = await client.create(
        Deployment.from_dict({"metadata": {"name": "a", "namespace": namespace}, "spec": spec})
    )
    subresource = client.subresource(obj, "scale")
    scale = await subresource.get(Scale)
    for scale.spec.replicas, write in ((3, subresource.update), (4, subresource.patch)):
        await write(scale)
        assert obj.spec.replicas == scale.spec.replicas
    scale.spec.replicas = 5
    await subresource.apply(scale, force=True)
    assert obj.spec.replicas == 5


async def test_a_token_is_requested_and_stays_out_of_reprs(client, namespace):
    account = await client.create(ServiceAccount(metadata=ObjectMeta(name="a", namespace=namespace)))
    request = await client.subresource(account, "token").create(TokenRequest(spec=TokenRequestSpec()))
    assert request.status.token.count(".") == 2
    assert request.status.token not in repr(request)


async def test_an_eviction_that_a_budget_holds_up_is_not_retried(client, namespace):
    guarded = await client.create(pod(namespace))
    guarded.status.phase = "Running"
    await client.patch_status(guarded)
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "p"}}}
    budget = PodDisruptionBudget.from_dict({"metadata": {"name": "b", "namespace": namespace}, "spec": spec})
    await client.create(budget)
    with pytest.raises(TooManyRequestsError) as caught:
        await client.evict(guarded)
    assert caught.value.retry_after == timedelta(seconds=10)
    await client.delete(budget)
    await client.evict(guarded, dry_run=True)
    assert (await client.get(Pod, guarded.key)).metadata.deletion_timestamp is None
    await client.evict(guarded, grace_period=timedelta(seconds=7))
    assert guarded.metadata.deletion_grace_period_seconds == 7


async def test_a_dry_run_stores_nothing_and_leaves_its_object_pending(client, namespace):
    dry = client.with_options(dry_run=True)
    assert (await dry.create(gadget("never", namespace))).metadata.uid
    obj = await client.create(gadget("a", namespace, color="red"))
    obj.spec.color = "blue"
    assert (await client.patch(obj, dry_run=True)).metadata.generation == 2
    await dry.delete(obj)
    await dry.delete_all(Gadget, namespace=namespace)
    assert [
        (one.metadata.name, one.spec.color) for one in await client.list(Gadget, namespace=namespace)
    ] == [("a", "red")]
    assert (await client.patch(obj)).metadata.generation == 2
    with pytest.raises(TypeError, match="dryrun"):
        await client.delete(obj, dryrun=True)


async def test_unknown_fields_draw_a_warning_or_a_refusal(client, namespace, caplog):
    def odd(name):
        return Gadget.from_dict({"metadata": {"name": name, "namespace": namespace}, "spec": {"odd": 1}})

    await client.create(odd("a"), field_validation="Ignore")
    assert logged(caplog, "the API server warns") == []
    await client.create(odd("b"), field_validation="Warn")
    assert [line["warning"] for line in logged(caplog, "the API server warns")] == [
        'unknown field "spec.odd"'
    ]
    with pytest.raises(Exception, match="unknown field"):
        await client.with_options(field_validation="Strict").create(odd("c"))


async def test_delete_has_preconditions_and_propagation(client, namespace):
    first = await client.create(gadget("a", namespace))
    await client.delete(gadget("a", namespace))
    second = await client.create(gadget("a", namespace))
    with pytest.raises(ConflictError):
        await client.delete(first)
    assert not await client.delete(first, missing_ok=True)
    await client.patch(gadget("a", namespace, color="blue"))
    with pytest.raises(ConflictError):
        await client.delete(second, optimistic_lock=True, missing_ok=True)
    await client.delete(second, propagation="Foreground")
    assert (second.metadata.finalizers, second.metadata.generation) == (["foregroundDeletion"], 3)
    second.metadata.finalizers.append("a.io/late")
    with pytest.raises(InvalidError):
        await client.patch(second)
    remove_finalizer(second, "a.io/late")
    remove_finalizer(second, "foregroundDeletion")
    await client.patch(second)
    assert await client.find(Gadget, second.key) is None


async def test_delete_all_takes_selectors_and_needs_a_namespace(client, namespace):
    for name in "ab":
        await client.create(gadget(name, namespace, labels={"name": name}))
    await client.delete_all(Gadget, namespace=namespace, labels={"name": "a"})
    assert names(await client.list(Gadget, namespace=namespace)) == ["b"]
    with pytest.raises(ValueError, match="needs a namespace"):
        await client.delete_all(Gadget)


async def test_a_client_can_be_fixed_to_a_namespace(client, namespace):
    fixed = client.with_options(namespace=namespace)
    assert (await fixed.create(gadget("a", ""))).metadata.namespace == namespace
    assert names(await fixed.list(Gadget)) == names([await fixed.get(Gadget, "a")])
    with pytest.raises(ValueError, match="fixed to namespace"):
        await fixed.get(Gadget, key("a", "other"))
    with pytest.raises(ValueError, match="needs a namespace"):
        await client.get(Gadget, "a")


async def test_a_cluster_scoped_get_ignores_the_namespace(client, namespace):
    await client.create(Zone(metadata=ObjectMeta(name=namespace)))
    assert (await client.get(Zone, key(namespace, "any"))).key == ObjectKey(name=namespace)


async def test_a_name_stays_a_name(client, namespace):
    await client.create(config_map("a", namespace))
    for name in ("a?x=1", "a#", "a b"):
        assert await client.find(ConfigMap, name, namespace=namespace) is None
    for name in ("", "..", "../secrets/a", "a%2Fb"):
        with pytest.raises(ValueError, match="cannot be a name"):
            await client.delete(config_map(name, namespace))


async def test_a_missing_kind_is_no_missing_object_and_may_come_late(client, control_plane, namespace):
    @resource(f"{namespace}.reconcilekit.dev/v1")
    class Late(Resource):
        pass

    with pytest.raises(KindNotServedError, match=r"Late \(.*install its CustomResourceDefinition"):
        await client.find(Late, key("a"))
    control_plane.install(Late)
    assert await client.find(Late, key("a")) is None
    served = await client.discover(Gadget)
    assert (served.plural, served.namespaced, served.subresources) == ("gadgets", True, {"status", "scale"})
    assert (await client.server_version()).startswith("v1.")


async def test_a_missing_permission_names_itself_and_the_remedy(control_plane, namespace):
    async with Client(Config(kubeconfig=control_plane.add_user("nobody"))) as nobody:
        with pytest.raises(ForbiddenError, match=r'cannot list resource "gadgets".*grant that verb'):
            await nobody.list(Gadget, namespace=namespace)


async def test_a_refused_patch_does_not_quote_a_secret(client, namespace, caplog):
    caplog.set_level(logging.DEBUG)
    secret = await client.create(
        Secret(metadata=ObjectMeta(name="a", namespace=namespace), data={"k": b"s3cret"})
    )
    for patch in (MergePatch({"type": 5}), StrategicMergePatch({"data": {"j": "s3cret!"}})):
        with pytest.raises(InvalidError) as caught:
            await client.patch(secret, patch)
        said = f"{caught.value!r} {caught.value.causes} {patch} {caplog.text}"
        assert "s3cret" not in said
        assert "czNjcmV0" not in said
