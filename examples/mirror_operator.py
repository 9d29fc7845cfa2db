"""Keeps a copy of each ConfigMap labelled `example.com/mirror` in a second cluster, and watches both."""

import argparse

from reconcilekit import Client, Config, Error, Manager, Operator, Request
from reconcilekit.api.core.v1 import ConfigMap

LABEL = "example.com/mirror"


class Mirror:
    def __init__(self, home: Client, remote: Client) -> None:
        self.home, self.remote = home, remote

    async def reconcile(self, request: Request) -> None:
        if original := await self.home.find(ConfigMap, request.key):
            async with self.remote.create_or_patch(ConfigMap, request.key) as copy:
                if copy.metadata.uid and copy.metadata.labels.get(LABEL) != "copy":
                    raise Error(f"the second cluster has a ConfigMap {copy.key} of its own")
                copy.metadata.labels[LABEL] = "copy"
                copy.data, copy.binary_data = original.data, original.binary_data
        elif orphan := await self.remote.find(ConfigMap, request.key):
            await self.remote.delete(orphan, missing_ok=True)


def setup(manager: Manager) -> None:
    remote = manager.add_cluster(
        Config(kubeconfig=manager.flags.to), namespaces=manager.flags.namespace or ()
    )
    manager.cache.configure(ConfigMap, labels=LABEL)
    remote.cache.configure(ConfigMap, labels={LABEL: "copy"})
    manager.controller(ConfigMap).watches(ConfigMap, cache=remote.cache).complete(
        Mirror(manager.client, remote.client)
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--to", required=True, metavar="KUBECONFIG", help="the second cluster")
operator = Operator(setup, name="mirror-operator", parser=parser)

if __name__ == "__main__":
    operator.run()
