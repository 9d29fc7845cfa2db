"""Children, on real kinds with the server's defaults."""

import pytest

from reconcilekit import (
    Children,
    InvalidError,
    JsonPatch,
    MergePatch,
    ObjectMeta,
    Unstructured,
    controller_of,
    require_ready,
    step,
)
from reconcilekit.api.apps.v1 import Deployment, StatefulSet
from reconcilekit.api.batch.v1 import Job
from reconcilekit.api.core.v1 import ConfigMap, Secret, Service
from reconcilekit.api.rbac.v1 import ClusterRole, Role
from reconcilekit.webhook import WebhookServer
from tests.support.observing import seconds
from tests.support.shops import Saving, Shop

pytestmark = pytest.mark.cluster("memory", "real")

KINDS = [ConfigMap, Secret, Service, Deployment, StatefulSet, Job, Role]


def owning(*kinds):
    return lambda builder: builder.owns(*kinds or KINDS)


def keeping(function, **attributes):
    """A reconciler that calls `function(children, shop)`."""

    async def reconcile(self, shop):
        await function(self.children(shop), shop)

    return type("Keeping", (Saving,), {"reconcile": reconcile} | attributes)


def config(name="config", **data):
    return ConfigMap(metadata=ObjectMeta(name=name), data=data)


def workload(kind=Deployment, *, image="web:1", pod=(), **spec):
    container = {
        "name": "web",
        "image": image,
        "args": ["serve"],
        "ports": [{"containerPort": 80}],
        "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "resources": {"requests": {"cpu": "1000m", "memory": "0.5Gi"}},
    }
    volumes = [{"name": "tmp", "emptyDir": {}}]
    template = {
        "metadata": {"labels": {"app": "web"}},
        "spec": {"containers": [container], "volumes": volumes, **dict(pod)},
    }
    selector = {} if kind is Job else {"selector": {"matchLabels": {"app": "web"}}}
    return kind.from_dict({"metadata": {"name": "web"}, "spec": {"template": template} | selector | spec})


async def child(shops, kind, name):
    return await shops.client.find(kind, name, namespace=shops.namespace)


def requests(cluster):
    return [call for call in cluster.calls if call.is_write or call.verb == "get"]


async def test_with_nothing_to_do_no_request_is_sent_after_a_restart_too(cluster, shops):
    claim = {
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}},
    }
    templates = [
        config(),
        workload(),
        workload(StatefulSet, serviceName="web", volumeClaimTemplates=[claim]),
        workload(Job, pod={"restartPolicy": "Never"}),
        Secret(metadata=ObjectMeta(name="keys"), string_data={"password": "hunter2"}),
        Service.from_dict(
            {"metadata": {"name": "web"}, "spec": {"selector": {"a": "b"}, "ports": [{"port": 80}]}}
        ),
        Unstructured.from_dict(
            {
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "Role",
                "rules": [],
                "metadata": {"name": "rendered", "creationTimestamp": None, "labels": {}},
            }
        ),
    ]
    as_written = [each.to_dict() for each in templates]

    async def keep(children, shop):
        for template in templates:
            live = await children.apply(template)
            assert (type(live), controller_of(live).uid) == (type(template), shop.metadata.uid)
        await children.prune()

    await shops.open(keeping(keep), owning())
    assert await shops.says() == ("True", "Reconciled")
    assert len(requests(cluster)) == len(templates) + 1
    assert [each.to_dict() for each in templates] == as_written
    cluster.calls.clear()
    await cluster.restart()
    await cluster.settle()
    assert requests(cluster) == []


async def test_a_dropped_field_is_removed_and_those_of_other_writers_stay(cluster, shops):
    async def keep(children, shop):
        await children.apply(workload(**({"minReadySeconds": 5} if shop.spec.size == 1 else {})))

    await shops.open(keeping(keep), owning(Deployment))
    web = await child(shops, Deployment, "web")
    web.spec.replicas = 7
    web.spec.template.metadata.annotations["kubectl.kubernetes.io/restartedAt"] = "now"
    web.spec.template.spec.containers.append(
        type(web.spec.template.spec.containers[0])(name="proxy", image="proxy:1")
    )
    cluster.calls.clear()
    await shops.client.patch(web)
    await cluster.settle()
    assert requests(cluster) == []
    await shops.edit(size=2)
    spec = (await child(shops, Deployment, "web")).spec
    assert (spec.replicas, spec.min_ready_seconds or 0) == (7, 0)
    assert [each.name for each in spec.template.spec.containers] == ["web", "proxy"]
    assert "kubectl.kubernetes.io/restartedAt" in spec.template.metadata.annotations


@pytest.mark.parametrize(
    "vandalise",
    [
        lambda pod: setattr(pod.containers[0], "image", "theirs:1"),
        lambda pod: pod.containers[0].args.append("--debug"),
        lambda pod: pod.containers[0].ports.clear(),
        lambda pod: pod.containers[0].resources.requests.pop("cpu"),
        lambda pod: pod.containers[0].resources.requests.clear(),
        lambda pod: pod.volumes.clear(),
    ],
)
async def test_a_change_to_a_field_of_the_intent_is_undone(cluster, shops, vandalise):
    await shops.open(keeping(lambda children, shop: children.apply(workload())), owning(Deployment))
    web = await child(shops, Deployment, "web")
    intended = web.spec.to_dict()
    vandalise(web.spec.template.spec)
    await shops.client.patch(web)
    await cluster.settle()
    assert (await child(shops, Deployment, "web")).spec.to_dict() == intended


async def test_the_only_key_of_a_map_is_repaired_and_a_deleted_child_is_made_again(cluster, shops):
    await shops.open(keeping(lambda children, shop: children.apply(config(a="1"))), owning(ConfigMap))
    await shops.client.patch(await child(shops, ConfigMap, "config"), MergePatch({"data": {"a": "2"}}))
    await cluster.settle()
    first = await child(shops, ConfigMap, "config")
    assert first.data == {"a": "1"}
    await shops.client.delete(first)
    await cluster.settle()
    assert (await child(shops, ConfigMap, "config")).metadata.uid != first.metadata.uid


async def test_a_secret_follows_its_values_which_its_annotations_say_nothing_of(shops):
    def keep(children, shop):
        return children.apply(
            Secret(metadata=ObjectMeta(name="keys"), string_data={"password": f"x{shop.spec.text}"})
        )

    await shops.open(keeping(keep), owning(Secret))
    before = await child(shops, Secret, "keys")
    await shops.edit(text="new")
    after = await child(shops, Secret, "keys")
    assert (after.data, after.metadata.annotations) == ({"password": b"xnew"}, before.metadata.annotations)


@pytest.mark.parametrize("method", ["apply", "create_once"])
@pytest.mark.parametrize("hidden_by", [None, "labels", "a late watch"])
async def test_a_strangers_object_is_never_written_or_deleted(cluster, shops, method, hidden_by):
    async def keep(children, shop):
        await getattr(children, method)(config(a="ours"))

    def setup(manager):
        if hidden_by == "labels":
            manager.cache.configure(ConfigMap, labels="managed")
        manager.controller(Shop).owns(ConfigMap).complete(keeping(keep)(manager.client))

    async def create_theirs():
        return await shops.client.create(ConfigMap(metadata=shops.named("config"), data={"a": "theirs"}))

    async def just_before_ours(call):
        if call.is_write and call.resource == "configmaps" and not theirs:
            theirs.append(await create_theirs())

    theirs = [] if hidden_by == "a late watch" else [await create_theirs()]
    manager = await cluster.start(setup, namespaces=[shops.namespace])
    with cluster.intercept(just_before_ours):
        shops.key = (await shops.client.create(Shop(metadata=shops.named()))).key
        await cluster.settle()
    ready = await shops.condition()
    assert (ready.reason, f"ConfigMap {shops.namespace}/config" in ready.message) == ("ChildConflict", True)
    assert await child(shops, ConfigMap, "config") == theirs[0]
    assert manager.snapshot().controllers[0].scheduled[0].time <= seconds(60)


@pytest.mark.parametrize("method", ["apply", "create_once"])
async def test_adopt_takes_an_object_without_a_controller_and_no_other(shops, method):
    other = await shops.client.create(Secret(metadata=shops.named("other")))
    await shops.client.create(ConfigMap(metadata=shops.named("free")))
    await Children(shops.client, other, kinds=[ConfigMap]).apply(config("taken"))

    async def keep(children, shop):
        for name in ("free", "taken"):
            await getattr(children, method)(config(name), adopt=True)

    await shops.open(keeping(keep), owning(ConfigMap))
    assert controller_of(await child(shops, ConfigMap, "free")).kind == "Shop"
    assert controller_of(await child(shops, ConfigMap, "taken")).kind == "Secret"
    assert await shops.says() == ("False", "ChildConflict")


async def test_a_child_that_is_being_deleted_is_waited_for(cluster, shops):
    await shops.open(keeping(lambda children, shop: children.apply(config())), owning(ConfigMap))
    held = await child(shops, ConfigMap, "config")
    held.metadata.finalizers = ["a.io/hold"]
    await shops.client.delete(await shops.client.patch(held))
    await cluster.settle()
    assert (await shops.condition()).message.endswith("config is being deleted")
    held.metadata.finalizers = []
    await shops.client.patch(held)
    await cluster.settle()
    assert (await child(shops, ConfigMap, "config")).metadata.uid != held.metadata.uid


async def test_restart_on_follows_data_and_not_metadata_and_gives_no_hint_of_a_value(cluster, shops):
    keys = await shops.client.create(Secret(metadata=shops.named("keys"), data={"password": b"1"}))

    class Rolling(Saving):
        async def reconcile(self, shop):
            await self.children(shop).apply(workload(), restart_on=[await self.need(Secret, "keys")])

    async def stamp():
        await cluster.settle()
        return (await child(shops, Deployment, "web")).spec.template.metadata.annotations

    await shops.open(Rolling, lambda builder: builder.owns(Deployment).needs(Secret))
    first = await stamp()
    await shops.client.patch(keys, MergePatch({"metadata": {"labels": {"a": "b"}}}))
    assert await stamp() == first
    await shops.client.patch(keys, MergePatch({"stringData": {"password": "2"}}))
    assert await stamp() != first
    await shops.client.delete(keys)
    await shops.client.create(Secret(metadata=shops.named("keys"), data={"password": b"1"}))
    assert await stamp() != first


@pytest.mark.cluster("real")
async def test_an_immutable_field_is_named_and_recreate_deletes_only_for_a_valid_intent(cluster, namespace):
    cluster.install(Shop)
    shop = await cluster.client.create(Shop(metadata=ObjectMeta(name="shop", namespace=namespace)))
    children = Children(cluster.client, shop, kinds=[StatefulSet, Job])
    servers = await children.apply(workload(StatefulSet, serviceName="a"))
    with pytest.raises(InvalidError, match=r"spec\.serviceName"):
        await children.apply(workload(StatefulSet, serviceName="b"))
    assert await cluster.client.get(StatefulSet, servers.key) == servers

    job = await children.apply(workload(Job, pod={"restartPolicy": "Never"}))
    with pytest.raises(InvalidError, match="restartPolicy"):
        await children.apply(workload(Job, pod={"restartPolicy": "Always"}), recreate=True)
    assert await cluster.client.get(Job, job.key) == job
    new = await children.apply(workload(Job, image="web:2", pod={"restartPolicy": "Never"}), recreate=True)
    assert (new.metadata.uid != job.metadata.uid, new.spec.template.spec.containers[0].image) == (
        True,
        "web:2",
    )


async def test_prune_deletes_only_what_this_set_applied_and_no_longer_does(cluster, shops):
    class Pruning(Saving):
        async def reconcile(self, shop):
            if shop.spec.size == 1:
                await self.children(shop).apply(config("old"))
                await self.children(shop).create_once(config("once"))
                await self.children(shop, name="other").apply(config("other"))
                async with self.client.create_or_patch(ConfigMap, shop.key, owner=shop):
                    pass
            await self.children(shop).apply(config("kept"))
            if shop.spec.size == 3:
                await self.children(shop).prune()

    async def left():
        return sorted(
            each.metadata.name for each in await shops.client.list(ConfigMap, owner=await shops.get())
        )

    await shops.open(Pruning, owning(ConfigMap))
    await shops.edit(size=2)
    assert await left() == ["kept", "old", "once", "other", "shop"]
    await cluster.restart()
    await shops.edit(size=3)
    assert await left() == ["kept", "once", "other", "shop"]


async def test_prune_deletes_nothing_after_a_step_that_failed(shops):
    class Stepping(Saving):
        @step("Configured")
        async def configure(self, shop):
            assert shop.spec.size == 1
            await self.children(shop).apply(config())

        @step("Pruned")
        async def prune(self, shop):
            await self.children(shop).prune()

    await shops.open(Stepping, owning(ConfigMap))
    await shops.edit(size=2)
    assert await child(shops, ConfigMap, "config")


async def test_create_once_returns_what_is_there(cluster, shops):
    seen = []

    async def keep(children, shop):
        seen.append((await children.create_once(config(size=str(shop.spec.size)))).data["size"])

    await shops.open(keeping(keep), owning(ConfigMap))
    cluster.calls.clear()
    await shops.edit(size=2)
    assert (set(seen), [call.resource for call in requests(cluster)]) == (
        {"1"},
        ["shops.shops.reconcilekit.dev"],
    )


async def test_a_child_out_of_a_references_reach_is_marked_repaired_and_finalized(cluster, shops):
    name = f"{shops.namespace}-reader"

    async def keep(children, shop):
        if shop.metadata.namespace == shops.namespace:
            await children.apply(ClusterRole(metadata=ObjectMeta(name=name)))

    async def finalize(self, shop):
        await self.children(shop).delete_all()

    await shops.open(keeping(keep, finalizer="a.io/roles", finalize=finalize), owning(ClusterRole))
    role = await shops.client.get(ClusterRole, name)
    assert role.metadata.owner_references == []
    await shops.client.delete(role)
    await cluster.settle()
    assert await shops.client.find(ClusterRole, name)
    await shops.delete()
    assert await shops.client.find(ClusterRole, name) is None


async def test_what_cannot_work_is_refused_with_the_remedy(shops):
    shop = await shops.client.create(Shop(metadata=shops.named()))
    children = Children(shops.client, shop, kinds=[ClusterRole, ConfigMap])
    with pytest.raises(TypeError, match=r"\.owns\(Secret\)"):
        await children.apply(Secret(metadata=ObjectMeta(name="a")))
    with pytest.raises(TypeError, match="set a finalizer"):
        await children.apply(ClusterRole(metadata=ObjectMeta(name="a")))
    with pytest.raises(TypeError, match="needs a name"):
        await children.apply(ConfigMap(metadata=ObjectMeta(generate_name="a-")))
    with pytest.raises(TypeError, match="is for workloads"):
        await children.apply(config(), restart_on=[config("b")])


async def test_fields_that_the_program_applied_by_itself_before_are_taken_over(cluster, shops):
    class Before(Saving):
        async def reconcile(self, shop):
            if shop.spec.size == 1:
                async with self.client.create_or_patch(ConfigMap, shop.key, owner=shop):
                    pass
                await self.client.apply(ConfigMap(metadata=shops.named(), data={"a": "1", "b": "1"}))
            else:
                await self.children(shop).apply(config("shop", a="2"))

    await shops.open(Before, owning(ConfigMap))
    await shops.edit(size=2)
    assert (await child(shops, ConfigMap, "shop")).data == {"a": "2"}


async def test_require_ready_holds_the_condition_until_the_rollout_is_done(cluster, shops):
    async def keep(children, shop):
        require_ready(await children.apply(workload(StatefulSet, serviceName="web", replicas=3)))

    async def report(ready):
        servers = await child(shops, StatefulSet, "web")
        counts = {"replicas": 3, "readyReplicas": ready, "updatedReplicas": 3, "currentReplicas": 3}
        await shops.client.patch_status(servers, MergePatch({"status": counts | {"observedGeneration": 1}}))
        await cluster.settle()

    await shops.open(keeping(keep), owning(StatefulSet))
    await report(1)
    assert (await shops.condition()).message == f"StatefulSet {shops.namespace}/web has 1 of 3 replicas ready"
    await report(3)
    assert await shops.says() == ("True", "Reconciled")


@pytest.mark.parametrize("name", [{}, {"name": "http"}], ids=["unnamed", "named"])
async def test_a_port_that_was_changed_by_hand_is_put_back_and_can_still_be_replaced(cluster, shops, name):
    async def keep(children, shop):
        ports = [{"port": 79 + shop.spec.size} | ({"name": shop.spec.text} if shop.spec.text else name)]
        await children.apply(Service.from_dict({"metadata": {"name": "web"}, "spec": {"ports": ports}}))

    async def ports():
        return [one.port for one in (await child(shops, Service, "web")).spec.ports]

    await shops.open(keeping(keep), owning(Service))
    edit = JsonPatch([{"op": "replace", "path": "/spec/ports/0/port", "value": 8080}])
    service = await shops.client.patch(await child(shops, Service, "web"), edit)
    await cluster.settle()
    assert (await ports(), await shops.says()) == ([80], ("True", "Reconciled"))
    await shops.edit(size=2, text="other")
    assert await ports() == [81]
    assert (await child(shops, Service, "web")).metadata.uid == service.metadata.uid


@pytest.mark.cluster("real")
async def test_a_source_that_was_swapped_by_hand_is_put_back_and_a_sidecar_stays(cluster, shops):
    async def keep(children, shop):
        await children.apply(workload(), recreate=True)

    await shops.open(keeping(keep), owning(Deployment))
    pod = "/spec/template/spec"
    edits = [
        {"op": "replace", "path": f"{pod}/volumes/0", "value": {"name": "tmp", "hostPath": {"path": "/tmp"}}},
        {"op": "replace", "path": f"{pod}/containers/0/env/0", "value": {"name": "POD", "value": "fixed"}},
        {"op": "add", "path": f"{pod}/containers/0", "value": {"name": "proxy", "image": "proxy:1"}},
    ]
    await shops.client.patch(await child(shops, Deployment, "web"), JsonPatch(edits))
    await cluster.settle()
    spec = (await child(shops, Deployment, "web")).spec.template.spec
    assert [one.name for one in spec.containers] == ["proxy", "web"]
    assert (spec.volumes[0].host_path, spec.containers[1].env[0].value) == (None, None)
    assert await shops.says() == ("True", "Reconciled")


@pytest.mark.cluster("memory")
@pytest.mark.parametrize("method", ["apply", "create_once"])
async def test_a_child_that_the_cache_hides_is_polled_and_one_that_it_holds_is_not(cluster, shops, method):
    async def keep(children, shop):
        runs.append(shop.metadata.name)
        labels = {"managed": "yes"} if shop.metadata.name == "seen" else {}
        await getattr(children, method)(
            ConfigMap(metadata=ObjectMeta(name=shop.metadata.name, labels=labels))
        )

    def setup(manager):
        manager.cache.configure(ConfigMap, labels="managed")
        manager.controller(Shop).owns(ConfigMap).complete(keeping(keep)(manager.client))

    runs = []
    await cluster.start(setup)
    for name in ("seen", "hidden"):
        await shops.client.create(Shop(metadata=shops.named(name)))
    await cluster.settle()
    runs.clear()
    await shops.client.delete(await child(shops, ConfigMap, "hidden"))
    await cluster.advance(seconds(40))
    assert await child(shops, ConfigMap, "hidden")
    assert runs == ["hidden"]


async def test_a_dry_run_goes_on_past_a_child_that_it_would_make_again(cluster, shops):
    async def keep(children, shop):
        job = workload(Job, image=f"web:{shop.spec.size}", pod={"restartPolicy": "Never"})
        await children.apply(job, recreate=True)
        await children.apply(config(size=str(shop.spec.size)))

    def setup(manager):
        manager.controller(Shop).owns(Job, ConfigMap).complete(keeping(keep)(manager.client))

    await cluster.start(setup, namespaces=[shops.namespace])
    shops.key = (await shops.client.create(Shop(metadata=shops.named()))).key
    await cluster.settle()
    await cluster.stop()
    await shops.edit(size=2)
    cluster.calls.clear()
    await cluster.start(setup, namespaces=[shops.namespace], dry_run=True)
    await cluster.settle()
    assert "configmaps" in [call.resource for call in cluster.writes]
    assert (await child(shops, ConfigMap, "config")).data == {"size": "1"}


async def test_a_default_of_an_earlier_intent_does_not_block_a_new_one(cluster, shops):
    async def keep(children, shop):
        await children.apply(workload(**{"strategy": {"type": "Recreate"}} if shop.spec.size == 2 else {}))

    await shops.open(keeping(keep), owning(Deployment))
    for size, strategy in ((2, "Recreate"), (3, "RollingUpdate")):
        await shops.edit(size=size)
        assert (await child(shops, Deployment, "web")).spec.strategy.type == strategy


@pytest.mark.cluster("memory")
async def test_a_new_status_does_not_repeat_an_apply_that_a_webhook_rewrites(cluster, shops):
    def drop_arguments(deployment, old):
        del deployment.spec.template.spec.containers[0].args

    async def keep(children, shop):
        await children.apply(workload())

    await cluster.start(lambda manager: WebhookServer.of(manager).default(Deployment, drop_arguments))
    await shops.open(keeping(keep), owning(Deployment))
    cluster.calls.clear()
    await cluster.roll_out()
    assert cluster.writes == []
    await shops.client.patch(
        await child(shops, Deployment, "web"), MergePatch({"metadata": {"annotations": None}})
    )
    await cluster.settle()
    assert "reconcilekit.dev/intent" in (await child(shops, Deployment, "web")).metadata.annotations
