"""The API server calls the webhooks: the real one, and the in-memory one in the same way."""

import asyncio
import contextlib
import ssl
import subprocess
from datetime import timedelta
from typing import Any

import pytest

from reconcilekit import (
    ForbiddenError,
    InvalidError,
    Manager,
    MergePatch,
    ObjectMeta,
    Resource,
    field,
    resource,
)
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.api.events.v1 import Event
from reconcilekit.client import ApiError
from reconcilekit.controllers.machine import admission as machine_admission
from reconcilekit.controllers.machine.api import MachineDeployment
from reconcilekit.testing import ControlPlane, ControlPlaneError
from reconcilekit.webhook import Spoke, WebhookServer, current_admission
from tests.support.operator import eventually
from tests.webhook.gadgets import (
    SPOKES,
    Gadget,
    GadgetSpec,
    GadgetV1alpha1,
    GadgetV1beta1,
    never_shrinks,
    paint,
)

pytestmark = pytest.mark.cluster(
    "memory", "real", kinds=[Gadget, GadgetV1beta1, GadgetV1alpha1, MachineDeployment]
)


@pytest.fixture(scope="module")
def control_plane():
    with ControlPlane(kinds=[Gadget, GadgetV1beta1, GadgetV1alpha1, MachineDeployment]) as plane:
        yield plane


def named(name="a"):
    return ObjectMeta(name=name, namespace="default")


def admission(manager):
    WebhookServer.of(manager).default(Gadget, paint)
    WebhookServer.of(manager).validate(Gadget, never_shrinks)


async def test_a_default_keeps_unknown_fields_and_a_refusal_lasts_as_long_as_the_manager(cluster):
    await cluster.start(admission)
    gadget = await cluster.client.create(
        Gadget(metadata=named(), spec=GadgetSpec.from_dict({"size": 5, "new": 1}))
    )
    assert gadget.spec.to_dict() == {"size": 5, "color": "grey", "new": 1}
    with pytest.raises(ForbiddenError, match="denied the request: a gadget cannot shrink"):
        await cluster.client.patch(gadget, MergePatch({"spec": {"size": 1}}))
    await cluster.stop()
    assert (await cluster.client.patch(gadget, MergePatch({"spec": {"size": 1}}))).spec.size == 1


async def test_a_built_in_kind_can_be_kept_from_deletion(cluster):
    def protect(config):
        raise ValueError(f"{config.metadata.name} is protected")

    settings = {"objectSelector": {"matchLabels": {"protected": "yes"}}}
    await cluster.start(
        lambda m: WebhookServer.of(m).validate(ConfigMap, on_delete=protect, settings=settings)
    )
    config = ConfigMap(metadata=ObjectMeta(name="kept", namespace="default", labels={"protected": "yes"}))
    await cluster.client.delete(await cluster.client.create(ConfigMap(metadata=named())))
    with pytest.raises(ForbiddenError, match="kept is protected"):
        await cluster.client.delete(await cluster.client.create(config))


async def test_a_managers_first_list_is_converted_by_its_own_webhook(cluster):
    await cluster.client.create(Gadget(metadata=named(), spec=GadgetSpec(size=24)))

    def setup(manager):
        WebhookServer.of(manager).convert(Gadget, *SPOKES)
        manager.cache.informer(GadgetV1beta1)

    manager = await cluster.start(setup)
    assert [one.dozens for one in await manager.client.list(GadgetV1beta1)] == [2]
    created = await cluster.client.create(GadgetV1alpha1(metadata=named("b"), pairs=18))
    assert (await cluster.client.get(Gadget, created.key)).spec.size == 36
    assert (await cluster.client.get(GadgetV1beta1, created.key)).dozens == 3


def test_a_version_without_a_spoke_or_a_missing_crd_is_named(control_plane):
    manager = Manager(control_plane.config)
    WebhookServer.of(manager).convert(Gadget, SPOKES[0])
    with pytest.raises(ValueError, match=r"version v1alpha1 of gadgets\S+ has no Spoke"):
        control_plane.install_webhooks(manager)
    manager = Manager(control_plane.config)
    WebhookServer.of(manager).default(Gadget, paint, settings={"failurePolicy": "Perhaps"})
    with pytest.raises(ControlPlaneError, match="failurePolicy"):
        control_plane.install_webhooks(manager)


async def test_a_certificate_is_rotated_while_serving(control_plane, client):
    manager, spare = Manager(control_plane.config), Manager(control_plane.config)
    admission(manager)
    server = WebhookServer.of(manager)
    server.configure(reload_interval=timedelta(milliseconds=10))
    folder, newer = control_plane.install_webhooks(manager), control_plane.install_webhooks(spare)

    async def serves_the_newer_one():
        created = await client.create(Gadget(metadata=named("dry")), dry_run=True)
        assert created.spec.color == "grey"
        served = await asyncio.to_thread(ssl.get_server_certificate, server.address)
        return served == (newer / "tls.crt").read_text()

    async with manager.running():
        assert not await serves_the_newer_one()
        for name in ("tls.crt", "tls.key"):
            (folder / name).write_bytes((newer / name).read_bytes())
        await eventually(serves_the_newer_one)
        # A restarted API server has no connection left, so it must accept the new certificate.
        control_plane.stop_api_server()
        await asyncio.to_thread(control_plane.start_api_server)
        assert await serves_the_newer_one()


async def test_the_machine_packages_defaults_and_validation_are_served(cluster):
    def setup(manager):
        WebhookServer.of(manager).default(MachineDeployment, machine_admission.default)
        WebhookServer.of(manager).validate(MachineDeployment, machine_admission.validate)

    await cluster.start(setup)
    infrastructure = {
        "apiGroup": "infrastructure.cluster.x-k8s.io",
        "kind": "MetalMachineTemplate",
        "name": "t",
    }
    template = {"clusterName": "c", "version": "1.34.0", "bootstrap": {"dataSecretName": "s"}}
    spec = {
        "clusterName": "c",
        "selector": {},
        "template": {"spec": template | {"infrastructureRef": infrastructure}},
    }
    data = {"metadata": {"name": "workers", "namespace": "default"}, "spec": spec}
    created = await cluster.client.create(MachineDeployment.from_dict(data))
    assert (created.spec.replicas, created.spec.template.spec.version) == (1, "v1.34.0")
    created.spec.template.spec.version = "newest"
    with pytest.raises(InvalidError, match="is invalid: spec") as refusal:
        await cluster.client.patch(created)
    assert [cause.field for cause in refusal.value.causes] == ["spec.template.spec.version"]


async def test_a_write_in_another_version_is_converted_for_admission_and_for_watches(cluster):
    seen = []

    def setup(manager):
        async def note(request):
            seen.append((await manager.client.get(GadgetV1alpha1, request.key)).pairs)

        admission(manager)
        WebhookServer.of(manager).convert(Gadget, *SPOKES)
        manager.controller(GadgetV1alpha1).complete(note)

    await cluster.start(setup)
    gadget = await cluster.client.create(GadgetV1beta1(metadata=named(), dozens=2))
    await eventually(lambda: set(seen) == {12})
    assert (await cluster.client.patch(gadget, MergePatch({"dozens": 3}))).dozens == 3
    await eventually(lambda: set(seen) == {12, 18})
    with pytest.raises(ForbiddenError, match="cannot shrink"):
        await cluster.client.patch(gadget, MergePatch({"dozens": 1}))
    assert (await cluster.client.get(Gadget, gadget.key)).spec.size == 36


async def test_without_a_conversion_the_stored_version_prunes_what_it_lacks(cluster):
    created = await cluster.client.create(GadgetV1beta1(metadata=named(), dozens=2))
    assert (await cluster.client.get(GadgetV1beta1, created.key)).dozens == 0


async def test_defaulters_see_the_object_as_sent_and_validators_as_it_will_be_stored(cluster):
    seen = []

    def note(gadget, old=None):
        metadata, request = gadget.metadata, current_admission()
        seen.append(
            (
                request.operation,
                request.user.username,
                bool(metadata.name),
                bool(metadata.uid),
                metadata.generation,
            )
        )

    def setup(manager):
        WebhookServer.of(manager).default(Gadget, note, paint)
        WebhookServer.of(manager).validate(Gadget, note, on_delete=note)

    await cluster.start(setup)
    metadata = ObjectMeta(generate_name="a-", namespace="default")
    gadget = await cluster.client.create(Gadget(metadata=metadata, spec=GadgetSpec(size=1)))
    await cluster.client.patch(gadget, MergePatch({"spec": {"size": 2, "color": None}}))
    assert gadget.spec.color == "grey"
    await cluster.client.delete_all(Gadget, namespace="default")
    assert seen == [
        ("CREATE", "admin", False, False, 0),
        ("CREATE", "admin", True, True, 1),
        ("UPDATE", "admin", True, True, 1),
        ("UPDATE", "admin", True, True, 2),
        ("DELETE", "admin", True, True, 2),
    ]


@pytest.mark.parametrize(
    ("settings", "refused"),
    [
        ({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-public"}}}, []),
        ({"matchConditions": [{"name": "b", "expression": "object.metadata.name == 'b'"}]}, ["b"]),
    ],
)
async def test_selectors_and_match_conditions_narrow_a_webhook(cluster, settings, refused):
    def refuse(gadget, old):
        raise ValueError("no")

    await cluster.start(lambda manager: WebhookServer.of(manager).validate(Gadget, refuse, settings=settings))
    for name in "ab":
        with pytest.raises(ForbiddenError) if name in refused else contextlib.nullcontext():
            await cluster.client.create(Gadget(metadata=named(name)))
    assert len(await cluster.client.list(Gadget)) == 2 - len(refused)


@pytest.mark.parametrize("policy", ["Fail", "Ignore"])
async def test_a_function_is_cancelled_once_the_api_server_has_given_up(cluster, policy):
    called, cancelled = asyncio.Event(), asyncio.Event()

    async def hang(gadget, old):
        called.set()
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    async def is_called():
        """On a busy machine the second can be over before the review arrives."""
        with (
            pytest.raises(ApiError, match="failed calling webhook")
            if policy == "Fail"
            else contextlib.nullcontext()
        ):
            await cluster.client.create(Gadget(metadata=named()), dry_run=True)
        return called.is_set()

    settings = {"timeoutSeconds": 1, "failurePolicy": policy}
    await cluster.start(lambda manager: WebhookServer.of(manager).validate(Gadget, hang, settings=settings))
    await eventually(is_called)
    await asyncio.wait_for(cancelled.wait(), 60)


async def test_a_write_that_another_overtakes_during_its_review_begins_again(cluster):
    asked, go_on = asyncio.Event(), asyncio.Event()

    async def slow(gadget, old):
        if gadget.spec.color == "red":
            asked.set()
            await go_on.wait()

    await cluster.start(lambda manager: WebhookServer.of(manager).validate(Gadget, slow))
    gadget = await cluster.client.create(Gadget(metadata=named()))
    painting = asyncio.create_task(cluster.client.patch(gadget, MergePatch({"spec": {"color": "red"}})))
    await asked.wait()
    await cluster.client.patch(Gadget(metadata=named()), MergePatch({"spec": {"size": 2}}))
    go_on.set()
    assert (await painting).spec.to_dict() == {"color": "red", "size": 2}


@pytest.mark.cluster("memory")
async def test_garbage_is_collected_only_once_a_webhook_allows_its_deletion(cluster):
    def protect(config):
        if config.data:
            raise ValueError("it is not empty")

    await cluster.start(lambda manager: WebhookServer.of(manager).validate(ConfigMap, on_delete=protect))
    gadget = await cluster.client.create(Gadget(metadata=named()))
    async with cluster.client.create_or_patch(ConfigMap, gadget.key, owner=gadget) as config:
        config.data = {"a": "b"}
    await cluster.client.delete(gadget)
    await cluster.client.patch(await cluster.client.get(ConfigMap, config.key), MergePatch({"data": None}))
    assert await cluster.client.find(ConfigMap, config.key) is None


async def test_a_dry_run_admission_stores_no_event(cluster):
    def setup(manager):
        recorder = manager.event_recorder("judge")

        def tell(gadget, old):
            recorder.normal(gadget, "Tried" if current_admission().dry_run else "Admitted", "seen")

        WebhookServer.of(manager).validate(Gadget, tell)

    await cluster.start(setup)
    for dry_run in (True, False):
        await cluster.client.create(Gadget(metadata=named("told")), dry_run=dry_run)
    await cluster.stop()
    events = await cluster.client.list(Event, namespace="default")
    assert [event.reason for event in events if event.regarding.name == "told"] == ["Admitted"]


@resource("hooks.example.com/v1")
class Doc(Resource):
    spec: dict[str, Any] = field(factory=dict)


@resource("hooks.example.com/v2", kind="Doc")
class DocV2(Resource):
    content: dict[str, Any] = field(factory=dict)


@pytest.mark.cluster("real", kinds=[Doc, DocV2])
async def test_deeply_nested_objects_are_converted_whole(cluster, control_plane, tmp_path):
    def kubectl(*words):
        command = [control_plane.kubectl, "--kubeconfig", control_plane.kubeconfig, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    nested = {depth: '{"a":' * depth + "1" + "}" * depth for depth in (1, 400, 1500)}
    for depth, text in nested.items():
        await cluster.client.create(Doc(metadata=named(f"d{depth}")))
        kubectl("patch", "docs.v1.hooks.example.com", f"d{depth}", "--type=merge", f'-p={{"spec":{text}}}')
    spoke = Spoke(
        DocV2, to_hub=lambda doc: Doc(spec=doc.content), from_hub=lambda doc: DocV2(content=doc.spec)
    )
    await cluster.start(lambda manager: WebhookServer.of(manager).convert(Doc, spoke))
    for path, depths in (("docs", nested), ("docs/d400", [400])):
        got = await asyncio.to_thread(
            kubectl, "get", f"--raw=/apis/hooks.example.com/v2/namespaces/default/{path}"
        )
        assert all(f'"content":{nested[depth]},' in got for depth in depths)
    await cluster.stop()
    kubectl("delete", "docs.v1.hooks.example.com", "--all")


@pytest.mark.parametrize("register", [WebhookServer.default, WebhookServer.validate])
async def test_no_function_keeps_a_finalizer_on_an_object_that_became_invalid(cluster, register):
    allowed = {1}

    def check(gadget, old):
        if gadget.spec.size not in allowed:
            raise ApiError("that size is no longer sold", code=403, reason="Forbidden")

    await cluster.start(lambda manager: register(WebhookServer.of(manager), Gadget, check))
    gadget = Gadget(metadata=named(), spec=GadgetSpec(size=1))
    gadget.metadata.finalizers = ["example.com/a", "example.com/b"]
    await cluster.client.create(gadget)
    allowed.clear()
    await cluster.client.delete(gadget)
    one_less = {"finalizers": ["example.com/b"]}
    for more in (
        {"metadata": one_less, "spec": {"size": 2}},
        {"metadata": one_less | {"labels": {"a": "b"}}},
    ):
        with pytest.raises(ForbiddenError, match="no longer sold"):
            await cluster.client.patch(gadget, MergePatch(more))
    await cluster.client.patch(gadget, MergePatch({"metadata": one_less}))
    gadget.metadata.finalizers.clear()
    gadget.metadata.annotations["example.com/state"] = "released"
    await cluster.client.update(gadget)
    assert await cluster.client.find(Gadget, gadget.key) is None


async def test_a_function_can_read_through_the_managers_cache(cluster):
    def setup(manager):
        async def needs_settings(gadget, old):
            if not await manager.client.find(ConfigMap, gadget.key):
                raise ValueError("there are no settings")

        WebhookServer.of(manager).validate(Gadget, needs_settings)

    await cluster.client.create(ConfigMap(metadata=named("set")))
    await cluster.start(setup)
    await cluster.client.create(Gadget(metadata=named("set")))
    with pytest.raises(ForbiddenError, match="no settings"):
        await cluster.client.create(Gadget(metadata=named("unset")))
