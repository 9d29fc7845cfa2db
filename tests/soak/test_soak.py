"""Two replicas under steady churn, while leaders are killed and the network and the control plane misbehave.

Leaders are killed in the first half. In the second, one process lives through the other faults, so that a leak
would have time to show.
"""

import asyncio
import itertools
import os
import random
import re
import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import aiohttp

from examples.widget_operator import Widget
from reconcilekit import ApiError, Client, KindNotServedError, TransportError, controller_of
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.codegen import crd_from_model
from reconcilekit.testing import ControlPlane
from tests.support.kinds import config_map
from tests.support.operator import Operator, eventually
from tests.support.process_costs import memory_kib, open_sockets
from tests.support.relay import Relay
from tests.support.widgets import Widgets

SECONDS = float(os.environ.get("SOAK_SECONDS", "600"))
FLAGS = [
    *("--leader-elect", "--leader-election-namespace=default", "--metrics-bind-address=127.0.0.1:0"),
    # Long enough for a leader to outlast a restart of the API server.
    *("--leader-elect-lease-duration=30s", "--leader-elect-renew-deadline=25s", "--watch-idle-timeout=5s"),
]


class Replicas:
    """Keeps two going, as a Deployment would. Each has a token of its own, by which the relay tells them apart."""

    def __init__(self, stack, relay):
        self._stack, self._relay, self._numbers = stack, relay, itertools.count()
        self.live, self.ended = [], []

    def replenish(self):
        self.ended += [one for one in self.live if not one.is_running]
        self.live = [one for one in self.live if one not in self.ended]
        while len(self.live) < 2:
            name = f"replica-{next(self._numbers)}"
            kubeconfig = self._relay.write_kubeconfig(user={"token": name}, name=name)
            env = {"PYTHONPATH": str(Path(__file__).parents[2])}
            program = Path(__file__).with_name("replica.py")
            self.live.append(self._stack.enter_context(Operator(program, kubeconfig, *FLAGS, env=env)))

    def leader(self):
        self.replenish()
        return next((one for one in self.live if "starting workers" in one.output), None)


async def churn(widgets, chance, done):
    """Ten changes a second, to 200 Widgets whose names move on."""
    for step in itertools.count():
        if done.is_set():
            return step
        name = f"w{step // 10 + chance.randrange(200)}"
        with suppress(ApiError, TransportError, KindNotServedError):
            if step % 10 == 0:
                await widgets.client.delete(widgets.named(f"w{step // 10 - 1}"), missing_ok=True)
                await widgets.client.delete(config_map(f"w{step // 10 - 5}"), missing_ok=True)
            elif step % 10 == 1:
                await widgets.client.delete(config_map(name))
            else:
                await widgets.client.apply(widgets.named(name, f"step {step}"))
        await asyncio.sleep(0.1)
    return None


async def usage(replica):
    address = re.search(r"serving metrics .*address=(\S+)", replica.output)[1]
    async with aiohttp.ClientSession() as session, session.get(f"http://{address}/metrics") as reply:
        tasks = float(re.search(r"^tasks (\S+)", await reply.text(), re.M)[1])
    return memory_kib(replica.process.pid), int(tasks), open_sockets(replica.process.pid)


async def test_two_replicas_come_through_churn_and_faults(tmp_path):
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(kinds=[Widget]))
        relay = stack.enter_context(Relay(tmp_path, upstream=plane.kubeconfig))
        replicas, samples, faults = Replicas(stack, relay), [], []

        async def end_the_leader(how):
            leader = await eventually(replicas.leader)
            leader.process.send_signal(how)
            if how == signal.SIGSTOP:
                await eventually(lambda: all("starting workers" in one.output for one in replicas.live))
                leader.process.send_signal(signal.SIGCONT)
            await leader.exit_status()

        async def refuse():
            relay.refuse()
            await asyncio.sleep(3)
            relay.restore()

        def restart():
            plane.compact_etcd()
            plane.stop_api_server()
            plane.start_api_server()

        async def edit_the_crd():
            crd = crd_from_model(Widget)
            crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = f"edit {len(faults)}"
            await asyncio.to_thread(plane.install, crd)

        async def answer_for_a_while(path, status, **options):
            relay.answer(path, times=None, status=status, body={"kind": "Status", "code": status}, **options)
            relay.reset()  # The server checks a watch only when it opens.
            await asyncio.sleep(5)
            relay.restore()

        async def restore_etcd():
            await asyncio.to_thread(plane.back_up_etcd)
            await asyncio.sleep(5)
            await asyncio.to_thread(plane.restore_etcd)

        network = {
            "edit the CRD": edit_the_crd,
            "throttle": lambda: answer_for_a_while("", 429, headers={"Retry-After": "2"}),
            "revoke permissions": lambda: answer_for_a_while("widgets|configmaps", 403),
            "restore etcd": restore_etcd,
            "reset": lambda: asyncio.to_thread(relay.reset),
            "silence": lambda: asyncio.to_thread(relay.silence, watches=True, idle=True),
            "refuse": refuse,
            "compact and restart": lambda: asyncio.to_thread(restart),
        }
        kills = {
            how.name: lambda how=how: end_the_leader(how)
            for how in (signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP)
        }

        async with Client(plane.config) as client:
            widgets, done, began = Widgets(client, "default"), asyncio.Event(), time.monotonic()
            churning = asyncio.create_task(churn(widgets, random.Random(0), done))
            for menu, until in ((kills | network, SECONDS / 2), (network, SECONDS)):
                for name in itertools.cycle(menu):
                    if time.monotonic() - began > until:
                        break
                    await menu[name]()
                    faults.append(name)
                    leader = await eventually(replicas.leader)
                    await asyncio.sleep(10)
                    if menu is network and leader.is_running:
                        samples.append((leader.process.pid, *await usage(leader)))
            done.set()
            steps = await churning
            # There is no garbage collector here, and a restore can leave the child of a Widget that it undid.
            living = {widget.metadata.uid for widget in await client.list(Widget)}
            for config in await client.list(ConfigMap, namespace="default"):
                if controller_of(config).uid not in living:
                    await client.delete(config, missing_ok=True)
            await widgets.converge(patience=180)
        statuses = [one.process.returncode for one in replicas.ended]
        assert not any("Traceback" in one.output for one in replicas.live + replicas.ended)

    writes = [
        seen.token for seen in relay.requests if seen.is_write and re.search("widgets|configmaps", seen.path)
    ]
    terms = [token for token, _ in itertools.groupby(writes)]
    pids, memory, tasks, sockets = zip(*samples, strict=True)
    print(f"\n{steps} changes, {len(writes)} writes, faults {faults}\nleaders {terms}, exits {statuses}")
    print(f"KiB {memory}\ntasks {tasks}\nsockets {sockets}")
    assert len(terms) == len(set(terms)) >= 4, "a replica wrote again after another had begun to"
    assert len(set(pids)) == 1, "the leader did not outlast the faults of the network"
    half = len(samples) // 2
    assert min(memory[half:]) <= max(memory[:half]) + 1024
    assert min(tasks[half:]) <= max(tasks[:half])
    assert min(sockets[half:]) <= max(sockets[:half])
