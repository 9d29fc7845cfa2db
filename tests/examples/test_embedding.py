"""A Manager inside somebody else's program, beside another Manager, and across two clusters."""

import re

import aiohttp
import pytest
from kubernetes_asyncio.client import CoreV1Api

from examples.widget_operator import Widget
from reconcilekit import Client, Manager, ObjectMeta
from reconcilekit.api.core.v1 import ConfigMap, Namespace
from reconcilekit.testing import ControlPlane
from tests.support.accounts import STRICT_OWNERS, generated_account
from tests.support.kinds import config_map
from tests.support.observing import apart_from_stalls
from tests.support.operator import Operator, eventually
from tests.support.widgets import Widgets


@pytest.fixture(scope="module")
def plane():
    """These programs watch the whole cluster, so it is theirs alone."""
    with ControlPlane(kinds=[Widget], api_server_flags=[STRICT_OWNERS]) as plane:
        yield plane


@pytest.fixture(scope="module")
def account(plane):
    return generated_account(plane, "widget_operator.py")


@pytest.fixture
async def widgets(plane):
    async with Client(plane.config) as client:
        widgets = Widgets(client, plane.create_namespace())
        await widgets.create("a")
        yield widgets


async def test_in_a_web_service(account, widgets):
    with Operator("embedded_web_service.py", account, "--port=0") as service:
        await widgets.converge()
        await service.says("serving on port")
        url = f"http://127.0.0.1:{re.search('port ([0-9]+)', service.output)[1]}/widgets/{widgets.namespace}"
        async with aiohttp.ClientSession() as session, session.get(url) as reply:
            assert await reply.json() == {"a": "hello"}
        assert await service.stop() == 0
        assert len(apart_from_stalls(service.output.splitlines())) == 1


@pytest.mark.parametrize(
    ("program", "sign_of_life"),
    [
        ("embedded_kopf.py", "kopf saw ConfigMap {}/a"),
        ("embedded_kubernetes_asyncio.py", "the existing code sees"),
    ],
)
async def test_beside_another_library(plane, widgets, program, sign_of_life):
    with Operator(program, generated_account(plane, program)) as operator:
        await widgets.converge()
        await operator.says(sign_of_life.format(widgets.namespace))
        assert await operator.stop() == 0


async def test_beside_a_second_manager(plane, account, widgets):
    second, untouched = (Widgets(widgets.client, plane.create_namespace()) for _ in range(2))
    await untouched.create("a")
    await second.create("a")
    with Operator("two_managers.py", account, widgets.namespace, second.namespace) as operator:
        await widgets.converge()
        await second.converge()
        assert (await operator.stop(), await untouched.wrong()) == (0, ["a"])


async def test_across_two_clusters(plane, widgets, control_plane, client, namespace):
    await widgets.client.create(Namespace(metadata=ObjectMeta(name=namespace)))
    original = config_map("shared", namespace, labels={"example.com/mirror": "yes"}, k="v")
    original.binary_data = {"logo.png": b"\x89PNG"}
    await widgets.client.create(original)

    async def copy_is(data):
        copy = await client.find(ConfigMap, original.key)
        return (copy and copy.data) == data

    stranger = await client.create(config_map("taken", namespace, k="theirs"))
    await widgets.client.create(
        config_map("taken", namespace, labels={"example.com/mirror": "yes"}, k="ours")
    )
    flags = ["--to", control_plane.kubeconfig]
    with Operator(
        "mirror_operator.py", generated_account(plane, "mirror_operator.py", *flags), *flags
    ) as operator:
        await eventually(lambda: copy_is({"k": "v"}))
        assert (await client.get(ConfigMap, original.key)).binary_data == {"logo.png": b"\x89PNG"}
        await client.delete(config_map("shared", namespace))
        await eventually(lambda: copy_is({"k": "v"}))
        await widgets.client.delete(original)
        await eventually(lambda: copy_is(None))
        await operator.says("taken")
        assert await client.get(ConfigMap, stranger.key) == stranger
        assert await operator.stop() == 0


async def test_a_manager_hands_out_a_kubernetes_asyncio_client(plane):
    async with Manager(plane.config).running() as manager, await manager.api_client() as api_client:
        assert (await CoreV1Api(api_client).read_namespace("default")).metadata.name == "default"
