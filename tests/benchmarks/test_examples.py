"""What the example operators cost against a real API server."""

import asyncio
import json
import re

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from examples.widget_operator import Widget
from reconcilekit import Client
from reconcilekit.api.core.v1 import Pod
from reconcilekit.testing import ControlPlane
from tests.support.operator import Operator, eventually
from tests.support.pods import create_running_pods
from tests.support.process_costs import memory_kib
from tests.support.relay import Relay
from tests.support.widgets import Widgets


@pytest.fixture
def plane():
    with ControlPlane(kinds=[Widget]) as plane:
        yield plane


@pytest.fixture
async def client(plane):
    async with Client(plane.config) as client:
        yield client


async def metric(operator, name):
    address = re.search(r"serving metrics .*address=(\S+)", operator.output)[1]
    async with aiohttp.ClientSession() as session, session.get(f"http://{address}/metrics") as reply:
        families = text_string_to_metric_families(await reply.text())
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


async def test_a_thousand_widgets_take_two_writes_each_and_a_restart_none(plane, client, tmp_path):
    async def is_done():
        await asyncio.sleep(0.5)
        enough = await metric(operator, "controller_runtime_reconcile_total") >= 1000
        return enough and not await metric(operator, "workqueue_depth") and not await widgets.wrong()

    widgets, counts = Widgets(client, "default"), []
    await asyncio.gather(*(widgets.create(f"w{number}") for number in range(1000)))
    with Relay(tmp_path, upstream=plane.kubeconfig) as relay:
        for _ in range(2):
            relay.requests.clear()
            with widgets.operator(relay.kubeconfig, "--metrics-bind-address=127.0.0.1:0") as operator:
                await operator.says("starting workers")
                await eventually(is_done, patience=300)
                assert await operator.stop() == 0
            gets = [
                seen for seen in relay.requests if seen.method == "GET" and re.search(r"/w\d+", seen.path)
            ]
            counts.append((sum(seen.is_write for seen in relay.requests), len(gets)))
    print(f"\n1,000 Widgets: (writes, GETs) {counts[0]}; after a restart {counts[1]}")
    assert counts[0][0] <= 2050
    assert (counts[0][1], counts[1]) == (0, (0, 0))


async def test_a_cached_pod_takes_at_most_ten_kibibytes(plane, client):
    async def memory_with(count):
        with Operator("pods_operator.py", plane.kubeconfig, "--pods", count) as operator:
            await operator.says("synced")
            return memory_kib(operator.process.pid)

    await create_running_pods(client, range(1))
    empty = await memory_with(1)
    await create_running_pods(client, range(1, 5001))
    each = (await memory_with(5001) - empty) / 5000
    (sample,) = await client.list(Pod, limit=1)
    size = len(json.dumps(sample.to_dict(), separators=(",", ":")))
    print(f"\n5,000 Pods of {size} bytes: {each:.1f} KiB each, on top of {empty / 1024:.0f} MiB")
    assert size > 7000
    assert each <= 10
