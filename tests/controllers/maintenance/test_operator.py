"""The example program as a process, on a real API server and with only its generated RBAC."""

import asyncio
import json
import re
import signal

import aiohttp
import pytest
from aiohttp import web

from reconcilekit import LeaderElection, Manager, MergePatch
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.api.events.v1 import Event
from reconcilekit.api.policy.v1 import PodDisruptionBudget
from reconcilekit.testing import ControlPlane
from tests.controllers.maintenance.rolling import NEEDED, SAMPLE, act_as_the_nodes, create_node_to_reboot
from tests.controllers.maintenance.world import (
    MAINTAINED,
    REQUIRED,
    STATE,
    document,
    go,
    instance,
    node,
    notifier,
    operator,
    pod,
    serving,
)
from tests.support.accounts import generated_account
from tests.support.operator import Operator, eventually

PROGRAM = "maintenance_operator.py"


@pytest.fixture(scope="module")
def control_plane():
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="module")
def kubeconfig(control_plane):
    return generated_account(control_plane, PROGRAM)


@pytest.fixture
async def _no_nodes_left(client):
    yield
    await client.delete_all(Node)


def lives_at(ip):
    return MergePatch({"status": {"podIP": ip, "podIPs": [{"ip": ip}]}})


async def fetch(url):
    async with aiohttp.ClientSession() as session, session.get(url) as response:
        return await response.text()


@pytest.mark.parametrize(
    ("text", "flags", "status", "lines"),
    [
        (
            SAMPLE + "profile: []",
            ["--check"],
            0,
            ["warning: profile: unknown key, ignored; did you mean 'profiles'?", "ok: {} is valid"],
        ),
        (
            SAMPLE.replace("check: has_room", "check: has_rom"),
            [],
            1,
            [
                "error: profiles[0].maintenance-required.transitions[1].check: "
                "unknown check instance 'has_rom'; did you mean 'has_room'?"
            ],
        ),
        (None, ["--check"], 1, ["error: {}: cannot be read: No such file or directory"]),
    ],
    ids=["valid", "invalid at start", "missing"],
)
async def test_the_file_is_checked_without_a_cluster(tmp_path, text, flags, status, lines):
    path = tmp_path / "config.yaml"
    if text:
        path.write_text(text)
    with Operator(PROGRAM, tmp_path / "no-kubeconfig", "--config", path, *flags) as program:
        assert await program.exit_status() == status
        assert program.output.splitlines() == [line.format(path) for line in lines]


@pytest.mark.usefixtures("_no_nodes_left")
async def test_twenty_nodes_reboot_two_at_a_time_although_the_operator_is_killed(
    client, kubeconfig, tmp_path
):
    path, names = tmp_path / "config.yaml", [f"n{number}" for number in range(20)]
    path.write_text(SAMPLE.replace("30s", "300ms"))
    for name in names:
        await create_node_to_reboot(client, name)
        running = await client.create(pod(f"app-{name}", name, labels={"app": "web"}))
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        await client.patch_status(running, MergePatch({"status": status}))
    spec = {"minAvailable": 19, "selector": {"matchLabels": {"app": "web"}}}
    budget = await client.create(
        PodDisruptionBudget.from_dict({"metadata": {"name": "web", "namespace": "default"}, "spec": spec})
    )
    maintained, history = set(), []

    async def follow(changes):
        async for change in changes:
            is_maintained = change.obj.metadata.labels.get(STATE) == MAINTAINED
            (maintained.add if is_maintained else maintained.discard)(change.obj.metadata.name)
            history.append(set(maintained))

    async def play(program, *, until_left):
        assert program.is_running
        finished = await act_as_the_nodes(client)
        # As the disruption controller would, once the evicted Pod's successor is ready.
        allowance = {
            "observedGeneration": 1,
            "disruptionsAllowed": 1,
            "currentHealthy": 20,
            "desiredHealthy": 19,
            "expectedPods": 20,
        }
        await client.patch_status(budget, MergePatch({"status": allowance}))
        return len(await client.list(Node, labels=NEEDED)) <= until_left if until_left else finished

    async with client.watch(Node) as changes:
        following = asyncio.create_task(follow(changes))
        with Operator(PROGRAM, kubeconfig, "--config", path) as first:
            await first.says("an eviction was refused")
            await eventually(lambda: play(first, until_left=10))
        with Operator(PROGRAM, kubeconfig, "--config", path) as second:
            await eventually(lambda: play(second, until_left=0))
            assert await second.stop() == 0
            assert "forbidden" not in second.output
        await eventually(lambda: set().union(*history) == set(names) and not maintained)
        following.cancel()
        await asyncio.wait([following])
    assert max(map(len, history)) == 2
    assert not any(one.spec.unschedulable for one in await client.list(Node))
    assert await client.list(Pod, namespace="default") == []
    assert {"ChangedMaintenanceState", "Evicting"} <= {one.reason for one in await client.list(Event)}


@pytest.mark.usefixtures("_no_nodes_left")
async def test_it_takes_saps_flags_and_lease_and_waits_for_a_last_scrape(
    client, kubeconfig, namespace, tmp_path
):
    path, posts = tmp_path / "config.yaml", []

    async def slack(request):
        posts.append((await request.post())["text"])
        return web.json_response({"ok": True, "ts": "1.2"})

    lease = {"leaseNamespace": namespace}
    turn = instance("stagger", "turn", duration="1h", leaseName="turn", **lease)
    chat = notifier(
        "slackThread",
        "chat",
        token="t",
        channel="c",
        title="Reboots",
        message="{{ .Node.Name }}",
        period="1h",
        leaseName="chat",
        **lease,
    )
    profile = {
        "name": "default",
        "operational": {"transitions": [go("turn", REQUIRED)]},
        "maintenance-required": {"notify": "chat"},
    }
    path.write_text(json.dumps(document(profile, check=[turn], notify=[chat])))
    await client.create(node())
    flags = [
        "--enable-leader-election",
        "--leader-election-namespace",
        namespace,
        "--metrics-addr",
        "127.0.0.1:0",
    ]
    async with serving(slack) as slack_url:
        with Operator(PROGRAM, kubeconfig, "--config", path, "--slack-api-url", slack_url, *flags) as program:
            await program.says("sent a notification")
            url = "http://" + re.search(r"serving metrics.*?(127\.0\.0\.1:\d+)", program.output)[1]
            assert posts == ["Reboots", "n"]
            assert await client.find(
                Lease, "maintenance-controller-leader-election.cloud.sap", namespace=namespace
            )
            program.process.send_signal(signal.SIGTERM)
            await program.says("waiting for a last scrape")
            assert [entry["node"] for entry in json.loads(await fetch(f"{url}/api/v1/info"))] == ["n"]
            assert "maintenance_controller_pod_shuffle_count" in await fetch(f"{url}/metrics")
            assert await program.exit_status(patience=40) == 0


@pytest.mark.usefixtures("_no_nodes_left")
async def test_a_standby_relays_the_leaders_info(control_plane, client, namespace, port):
    await client.create(node())
    spec = {"holderIdentity": "leader_1234", "leaseDurationSeconds": 3600}
    await client.create(Lease.from_dict({"metadata": {"name": "lock", "namespace": namespace}, "spec": spec}))
    leader = Manager(control_plane.config, metrics_bind_address=f"127.0.0.2:{port}")
    operator(document())(leader)
    async with leader.running():
        address = f"127.0.0.1:{port}"
        election = LeaderElection(name="lock", namespace=namespace)
        standby = Manager(control_plane.config, metrics_bind_address=address, leader_election=election)
        operator(document())(standby)

        async def info():
            return json.loads(await fetch(f"http://{address}/api/v1/info"))

        async def relays():
            return isinstance(answer := await info(), list) and [entry["node"] for entry in answer] == ["n"]

        async with standby.running():
            assert "not found" in (await info())["error"]
            holder = await client.create(pod("leader", "elsewhere", namespace=namespace))
            assert "no address" in (await info())["error"]
            await client.patch_status(holder, lives_at("127.0.0.1"))
            assert "error" in await info()  # It has asked itself, and only once.
            await client.patch_status(holder, lives_at("127.0.0.2"))
            await eventually(relays)
