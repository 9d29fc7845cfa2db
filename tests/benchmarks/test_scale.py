"""A cache of 100,000 Pods from a replayed server, an idle operator, and the cost of importing the library."""

import asyncio
import gc
import json
import os
import subprocess
import sys
import time
import tracemalloc
from contextlib import asynccontextmanager

import msgspec
import pytest

from examples.widget_operator import Widget
from reconcilekit import Manager, ObjectReconciler
from reconcilekit.api.core.v1 import Pod
from reconcilekit.client import ApiResponse, ApiStream
from tests.support.operator import eventually
from tests.support.pods import pod, running
from tests.support.process_costs import cpu_seconds
from tests.support.scripted import line, status
from tests.support.widgets import Widgets


class Replay:
    """Lists `count` Pods at `version`, and holds each watch open until `expire`."""

    host = "replay"

    def __init__(self, count):
        self.count, self.version, self._expired = count, 1, asyncio.Event()
        document = pod(0, "default").to_dict() | {"status": running(0)}
        document["metadata"] |= {"name": "pod-NUMBER", "uid": "uid-NUMBER", "resourceVersion": "VERSION"}
        document["metadata"]["labels"]["group"] = document["spec"]["nodeName"] = "GROUP"
        self._template = msgspec.json.encode(document)

    def expire(self):
        self._expired.set()

    async def request(self, request):
        await asyncio.sleep(0)
        if request.path == "/api/v1":
            return ApiResponse(
                status=200, body=b'{"resources":[{"name":"pods","kind":"Pod","namespaced":true}]}'
            )
        start, template = (
            int(request.query.get("continue", 0)),
            self._template.replace(b"VERSION", b"%d" % self.version),
        )
        numbers = range(start, min(start + 500, self.count))
        items = (
            template.replace(b"NUMBER", b"%d" % n).replace(b"GROUP", b"g%d" % (n // 20)) for n in numbers
        )
        metadata = {"resourceVersion": str(self.version), "continue": str(numbers.stop % self.count or "")}
        return ApiResponse(
            status=200,
            body=msgspec.json.encode({"metadata": metadata, "items": list(map(msgspec.Raw, items))}),
        )

    @asynccontextmanager
    async def stream(self, request):
        async def chunks():
            await self._expired.wait()
            self._expired.clear()
            yield line("ERROR", status(410, "Expired"))

        yield ApiStream(status=200, chunks=chunks())


class Counting(ObjectReconciler[Pod]):
    runs = 0

    async def reconcile(self, pod):
        self.runs += pod.status.phase == "Running"


@asynccontextmanager
async def operating(server):
    """A Manager on the server, and a function that waits until each Pod has been reconciled once more."""
    manager, target = Manager(server), 0
    manager.cache.index(Pod, "node", lambda pod: pod.spec.node_name)
    manager.controller(Pod).complete(reconciler := Counting(manager.client))

    async def one_pass():
        nonlocal target
        target += server.count
        await eventually(lambda: reconciler.runs >= target, patience=600)

    async with manager.running():
        yield manager, one_pass


async def test_with_a_hundred_thousand_objects_the_loop_never_stalls_for_a_tenth_of_a_second():
    stalls, phase = {}, "first list"

    async def watch_the_loop():
        while True:
            before = time.thread_time()  # CPU time, which other load on the machine does not stretch
            await asyncio.sleep(0)
            stalls[phase] = max(stalls.get(phase, 0), time.thread_time() - before)

    gc.freeze()  # as run() does
    watcher, server = asyncio.create_task(watch_the_loop()), Replay(100_000)
    async with operating(server) as (_, one_pass):
        await one_pass()
        for phase, server.version in (("relist, nothing changed", 1), ("relist, all changed", 2)):  # noqa: B007
            server.expire()
            await one_pass()
        phase = "full garbage collection"
        gc.collect()
        await asyncio.sleep(0.01)
        watcher.cancel()
    print("\nlongest stall, ms:", {name: round(stall * 1000) for name, stall in stalls.items()})
    assert max(stalls.values()) < 0.1


async def test_a_relist_needs_little_room_beside_the_cache():
    def peak_over_settled():
        settled, peak = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        return round(peak / settled, 2)

    server, peaks = Replay(30_000), []
    tracemalloc.start()
    try:
        async with operating(server) as (_, one_pass):
            for server.version in (1, 1, 2):
                if peaks:
                    server.expire()
                await one_pass()
                peaks.append(peak_over_settled())
    finally:
        tracemalloc.stop()
    print(f"\npeak over settled size in the first list, a relist, and a relist where all changed: {peaks}")
    assert max(peaks[:2]) <= 1.3
    assert peaks[2] <= 2


@pytest.mark.parametrize(
    "query", [{"labels": {"group": "g7"}}, {"fields": {"node": "g7"}}], ids=["label", "index"]
)
async def test_a_list_costs_in_proportion_to_its_result(query):
    costs = []
    for count in (500, 50_000):
        manager = Manager(Replay(count))
        manager.cache.index(Pod, "node", lambda pod: pod.spec.node_name)
        async with manager.running():
            tries = []
            for _ in range(200):
                before = time.thread_time()
                assert len(await manager.client.list(Pod, namespace="default", **query)) == 20
                tries.append(time.thread_time() - before)
            costs.append(min(tries))
    print(
        f"\n20 Pods by {next(iter(query))} among 500 and 50,000, microseconds: {[round(c * 1e6) for c in costs]}"
    )
    assert costs[1] < 1.5 * costs[0]


async def test_an_idle_leader_uses_under_half_a_percent_of_a_core(control_plane, client, namespace):
    control_plane.install(Widget)
    widgets = Widgets(client, namespace)
    await widgets.create("a")
    with widgets.operator(
        control_plane.kubeconfig, "--leader-elect", "--leader-election-namespace", namespace
    ) as leader:
        await widgets.converge()
        before = cpu_seconds(leader.process.pid)
        await asyncio.sleep(30)
        share = (cpu_seconds(leader.process.pid) - before) / 30
    print(f"\nidle: {share:.3%} of a core")
    assert share < 0.005


def test_importing_the_library_adds_little_to_aiohttp(tmp_path):
    program = """
import aiohttp, os, sys, time
sys.modules["rich"] = None  # structlog imports it if it is there, as it is among the development tools.
from tests.support.process_costs import memory_kib
before = time.process_time(), memory_kib(os.getpid())
import reconcilekit
print([time.process_time() - before[0], (memory_kib(os.getpid()) - before[1]) / 1024])
"""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    env["PYTHONPYCACHEPREFIX"] = str(tmp_path)
    runs = [json.loads(subprocess.check_output([sys.executable, "-c", program], env=env)) for _ in range(8)]
    seconds, mebibytes = map(min, zip(*runs, strict=True))
    print(f"\nimport reconcilekit, after aiohttp: {seconds:.3f} s, {mebibytes:.1f} MiB")
    assert seconds <= 0.15
    assert mebibytes <= 10
