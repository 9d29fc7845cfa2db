"""Creates a cluster, scales it, rolls out a version, breaks a Node and shows it replaced. It needs no cluster.

One local control plane is both the management and the workload cluster; machine_operator.py and
machine_provider.py run against it. Run it from the repository as `python -m examples.machine_demo`.
"""

import asyncio
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from examples.machine_provider import ToyControlPlane, crds
from reconcilekit import Client, MergePatch, ObjectMeta, Unstructured, is_condition_true
from reconcilekit.api.core.v1 import Node, Secret
from reconcilekit.controllers.machine.api import KINDS, Machine, MachineDeployment
from reconcilekit.testing import ControlPlane

MANIFESTS = """
- {apiVersion: toy.reconcilekit.dev/v1, kind: ToyCluster, spec: {controlPlaneEndpoint: {host: localhost, port: 6443}}}
- {apiVersion: toy.reconcilekit.dev/v1, kind: ToyControlPlane, spec: {version: v1.33.0}}
- {apiVersion: toy.reconcilekit.dev/v1, kind: ToyConfigTemplate, spec: {template: {}}}
- {apiVersion: toy.reconcilekit.dev/v1, kind: ToyMachineTemplate, spec: {template: {spec: {flavor: small}}}}
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Cluster
  spec:
    infrastructureRef: {apiGroup: toy.reconcilekit.dev, kind: ToyCluster, name: demo}
    controlPlaneRef: {apiGroup: toy.reconcilekit.dev, kind: ToyControlPlane, name: demo}
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: MachineDeployment
  spec:
    clusterName: demo
    replicas: 1
    template:
      spec:
        clusterName: demo
        version: v1.33.0
        bootstrap: {configRef: {apiGroup: toy.reconcilekit.dev, kind: ToyConfigTemplate, name: demo}}
        infrastructureRef: {apiGroup: toy.reconcilekit.dev, kind: ToyMachineTemplate, name: demo}
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: MachineHealthCheck
  spec:
    clusterName: demo
    selector: {matchLabels: {cluster.x-k8s.io/deployment-name: demo}}
    checks: {unhealthyNodeConditions: [{type: Ready, status: "False", timeoutSeconds: 1}]}
"""


@contextmanager
def running(program: str, plane: ControlPlane, *flags: str) -> Iterator[None]:
    command = [sys.executable, str(Path(__file__).with_name(program)), f"--kubeconfig={plane.kubeconfig}"]
    with subprocess.Popen([*command, "--log-level=warning", *flags]) as process:
        try:
            yield
        finally:
            process.terminate()


async def show(client: Client, count: int, version: str, *, without: str = "") -> list[str]:
    """Wait for just that many available Machines of that version, print them, and return their Nodes' names."""
    async with asyncio.timeout(120):
        while True:
            machines = await client.list(Machine)
            nodes = sorted(
                machine.status.node_ref.name
                for machine in machines
                if machine.status.node_ref
                and machine.spec.version == version
                and is_condition_true(machine.status.conditions, "Available")
            )
            if len(machines) == len(nodes) == count and without not in nodes:
                print(*(f"  {node}  {version}  Available" for node in nodes), sep="\n", flush=True)
                return nodes
            await asyncio.sleep(0.2)


async def play(plane: ControlPlane, kubeconfig: bytes) -> None:
    async with Client(plane.config) as unscoped:
        client = unscoped.with_options(namespace="default")
        print("Creating a cluster with one worker")
        await client.create(Secret(metadata=ObjectMeta(name="demo-kubeconfig"), data={"value": kubeconfig}))
        for manifest in yaml.safe_load(MANIFESTS):
            await client.create(Unstructured.from_dict(manifest | {"metadata": {"name": "demo"}}))
        await show(client, 1, "v1.33.0")

        print("Scaling to three")
        workers = await client.get(MachineDeployment, "demo")
        await client.scale(workers, 3)
        await show(client, 3, "v1.33.0")

        print("Rolling out v1.34.0")
        upgrade = {"spec": {"version": "v1.34.0"}}
        await client.patch(await client.get(ToyControlPlane, "demo"), MergePatch(upgrade))
        await client.patch(workers, MergePatch({"spec": {"template": upgrade}}))
        victim, *_ = await show(client, 3, "v1.34.0")

        print(f"Breaking Node {victim}")
        node = await client.get(Node, victim)
        node.status.conditions[0].status = "False"
        await client.patch_status(node, optimistic_lock=False)
        await show(client, 3, "v1.34.0", without=victim)
        print(f"{victim} has been replaced")


def main() -> None:
    with (
        ControlPlane(kinds=[*KINDS, *crds()]) as plane,
        running("machine_provider.py", plane),
        running("machine_operator.py", plane, "--retry-interval=1"),
    ):
        asyncio.run(play(plane, plane.kubeconfig.read_bytes()))


if __name__ == "__main__":
    main()
