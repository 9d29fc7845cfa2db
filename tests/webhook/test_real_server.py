"""The real API server calls the webhooks."""

import asyncio
import ssl
from datetime import timedelta

import pytest

from reconcilekit import ForbiddenError, InvalidError, Manager, MergePatch, ObjectMeta
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.controllers.machine import admission as machine_admission
from reconcilekit.controllers.machine.api import MachineDeployment
from reconcilekit.testing import ControlPlane, ControlPlaneError
from reconcilekit.webhook import WebhookServer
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

pytestmark = pytest.mark.cluster("real")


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
        raise PermissionError(f"{config.metadata.name} is protected")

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
