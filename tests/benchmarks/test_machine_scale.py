"""The CPU that the example operator, as a process, spends on scaling up against a real API server."""

import asyncio
import os
from pathlib import Path

import pytest

from examples.machine_provider import crds
from reconcilekit import Client
from reconcilekit.controllers.machine.api import Cluster, MachineDeployment
from reconcilekit.testing import ControlPlane
from tests.controllers.machine.objects import cluster_objects, core_crds, deployment, health_check, templates
from tests.controllers.machine.servers import MachineOperator
from tests.support.operator import Operator


def cpu_seconds(operator):
    fields = Path(f"/proc/{operator.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def until_workers(client, count):
    while True:
        status = (await client.get(Cluster, "c", namespace="default")).status
        if status.workers and status.workers.available_replicas == count:
            return
        await asyncio.sleep(1)


async def scale_to(count):
    """The CPU seconds of the scale-up, and the writes of a restart."""
    pause = 1 + count * 0.004
    with ControlPlane(kinds=[*core_crds(), *crds()]) as plane:
        async with Client(plane.config) as client:
            flags = plane.kubeconfig, "--log-level=warning", "--retry-interval=1"
            with (
                Operator("machine_provider.py", plane.kubeconfig, "--log-level=warning"),
                MachineOperator(*flags) as operator,
            ):
                for obj in [
                    *cluster_objects(text=plane.kubeconfig.read_text()),
                    *templates(),
                    deployment(1),
                    health_check(),
                ]:
                    await client.create(obj)
                await until_workers(client, 1)
                before = cpu_seconds(operator)
                await client.scale(await client.get(MachineDeployment, "d", namespace="default"), count)
                await until_workers(client, count)
                await operator.writes_until_at_rest(pause=pause)
                spent = cpu_seconds(operator) - before
                assert await operator.stop() == 0
            with MachineOperator(*flags) as operator:
                return spent, await operator.writes_until_at_rest(pause=pause)


@pytest.mark.timeout(1800)
async def test_ten_times_the_machines_cost_at_most_twelve_times_the_cpu_and_a_restart_writes_nothing():
    small, _ = await scale_to(100)
    print(f"\n100 Machines: {small:.1f} s of CPU")
    large, writes = await scale_to(1000)
    print(
        f"1,000 Machines: {large:.1f} s of CPU, {large / small:.1f} times as much; {writes} writes after a restart"
    )
    assert large <= 12 * small
    assert writes == 0
