import asyncio
import re
from contextlib import suppress
from typing import Any

from examples.widget_operator import Widget
from reconcilekit import (
    Client,
    Config,
    Manager,
    ObjectMeta,
    ObjectReconciler,
    Resource,
    resource,
    set_controller_reference,
)
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.client import ApiRequest, HttpTransport
from reconcilekit.codegen import crd_from_model
from reconcilekit.testing import ControlPlane
from tests.support.kinds import config_map
from tests.support.operator import eventually
from tests.support.scripted import status
from tests.support.widgets import Widgets


async def test_huge_objects_pass_and_so_do_the_events_behind_them(widgets, client, relay):
    await widgets.create("a")
    with widgets.operator(relay.kubeconfig) as operator:
        await widgets.converge()
        await eventually(lambda: len(relay.open_watches) == 2)
        await client.create(config_map("huge", widgets.namespace, text="<" * 1_000_000))
        await client.delete(config_map("a", widgets.namespace))
        await widgets.create("big", "x" * 900_000)
        await widgets.create("behind")
        await widgets.converge()
        assert "cannot list or watch" not in operator.output


async def test_a_malformed_object_fails_only_its_own_reconcile():
    crd = crd_from_model(Widget)
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    schema["properties"]["spec"]["properties"]["size"] = {"x-kubernetes-int-or-string": True}
    with ControlPlane(kinds=[crd]) as plane:
        async with Client(plane.config) as client:
            widgets = Widgets(client, "default")
            for name in ("listed", "watched", "good"):
                await widgets.create(name)
            await widgets.edit("listed", size="many")
            with widgets.operator(plane.kubeconfig) as operator:
                await widgets.converge(apart_from=["listed"])
                await widgets.edit("watched", size="many")
                await widgets.edit("good", size=2)
                await widgets.converge(apart_from=["listed", "watched"])
                for name in ("listed", "watched"):
                    await operator.says(f"Widget default/{name}: spec.size must be an integer")
                    await widgets.edit(name, size=3)
                await widgets.converge()
                assert "Traceback" not in operator.output


async def test_an_object_that_nests_too_deeply_for_python_stops_nothing_and_loses_nothing(
    control_plane, namespace
):
    @resource("deep.reconcilekit.dev/v1")
    class Abyss(Resource):
        spec: dict[str, Any]

    deep = b'["]",' * 9000 + b"0" + b"]" * 9000
    path = f"/apis/deep.reconcilekit.dev/v1/namespaces/{namespace}/abysses"

    async def create(name):
        head = b'{"apiVersion":"deep.reconcilekit.dev/v1","kind":"Abyss","metadata":{"name":"%s"},' % name
        body, headers = head + b'"spec":{"deep":%s}}' % deep, {"content-type": "application/json"}
        assert (
            await server.request(ApiRequest(method="POST", path=path, body=body, headers=headers))
        ).status == 201

    control_plane.install(Abyss)
    async with HttpTransport(control_plane.config) as server:
        await create(b"listed")
        async with Manager(server, namespaces=[namespace]).running() as manager:
            (listed,) = await manager.client.list(Abyss)
            await create(b"watched")
            await eventually(lambda: manager.client.find(Abyss, "watched", namespace=namespace))
            listed.metadata.labels["still"] = "writable"
            with suppress(ValueError):  # Newer Pythons can follow it all the way.
                await manager.client.update(listed)
            await manager.client.patch(listed)
        stored = (await server.request(ApiRequest(method="GET", path=f"{path}/listed"))).body
    assert (deep in stored, b"writable" in stored) == (True, True)


async def test_a_late_watch_makes_no_duplicate_child(widgets, client, relay):
    runs = asyncio.Queue()

    class Parent(ObjectReconciler[Widget]):
        async def reconcile(self, widget):
            if not await self.client.list(ConfigMap, owner=widget):
                child = ConfigMap(metadata=ObjectMeta(generate_name="child-", namespace=widgets.namespace))
                set_controller_reference(child, owner=widget)
                await self.client.create(child)
            runs.put_nowait(widget.metadata.generation)

    relay.delay_watch("configmaps", 600)
    manager = Manager(Config(kubeconfig=relay.kubeconfig), namespaces=[widgets.namespace])
    manager.controller(Widget).owns(ConfigMap).complete(Parent(manager.client))
    async with manager.running():
        await widgets.create("a")
        assert await runs.get() == 1
        await widgets.edit("a", size=2)
        assert await runs.get() == 2
    assert len(await client.list(ConfigMap, namespace=widgets.namespace)) == 1


async def test_a_key_that_is_denied_for_ever_backs_off_and_the_rest_go_quiet(widgets, relay):
    denied = await widgets.create("denied")
    await widgets.create("fine")
    async with widgets.client.create_or_patch(ConfigMap, denied.key, owner=denied):
        pass
    quota = status(403, "Forbidden", message="exceeded quota")
    relay.answer("configmaps/denied$", method="PATCH", times=None, status=403, body=quota)
    with widgets.operator(relay.kubeconfig) as operator:
        await widgets.converge(apart_from=["denied"])
        await operator.says("failures=9")
    writes = [seen for seen in relay.requests if seen.is_write]
    tries = [seen.time for seen in writes if seen.status == 403]
    assert tries[8] - tries[7] >= 0.64
    assert [
        re.sub(r".*/namespaces/[^/]+/", "", seen.path) for seen in writes if "denied" not in seen.path
    ] == [
        "configmaps",
        "widgets/fine/status",
    ]
