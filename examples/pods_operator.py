"""Caches every Pod of the cluster, and prints `synced` once it has reconciled `--pods` running ones."""

import argparse

from reconcilekit import Client, Manager, ObjectKey, ObjectReconciler, Operator
from reconcilekit.api.core.v1 import Pod


class PodReconciler(ObjectReconciler[Pod]):
    def __init__(self, client: Client, *, expected: int) -> None:
        super().__init__(client)
        self.expected = expected
        self.nodes: dict[ObjectKey, str | None] = {}

    async def reconcile(self, pod: Pod) -> None:
        node, phase = pod.spec.node_name, pod.status.phase
        if phase == "Running" and len(self.nodes) < self.expected:
            self.nodes[pod.key] = node
            if len(self.nodes) == self.expected:
                print("synced", flush=True)


def setup(manager: Manager) -> None:
    manager.controller(Pod).complete(PodReconciler(manager.client, expected=manager.flags.pods))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--pods", type=int, required=True, metavar="N", help="how many running Pods to wait for")
operator = Operator(setup, name="pods-operator", parser=parser)

if __name__ == "__main__":
    operator.run()
