"""An operator as the first release's manual would have it. It applies the ConfigMap data in $DATA."""

import json
import os

import reconcilekit
from reconcilekit import (
    Condition,
    Model,
    ObjectMeta,
    ObjectReconciler,
    Resource,
    field,
    model,
    resource,
    set_controller_reference,
)
from reconcilekit.api.core.v1 import ConfigMap


@model
class StallStatus(Model):
    conditions: list[Condition] = field(factory=list)


@resource("upgrade.reconcilekit.dev/v1")
class Stall(Resource):
    status: StallStatus = field(factory=StallStatus)


class Stalls(ObjectReconciler[Stall]):
    finalizer = "upgrade.reconcilekit.dev/close"
    condition = "Ready"

    async def reconcile(self, stall):
        metadata = ObjectMeta(name=stall.metadata.name, namespace=stall.metadata.namespace)
        config = ConfigMap(metadata=metadata, data=json.loads(os.environ["DATA"]))
        set_controller_reference(config, owner=stall)
        await self.client.apply(config)

    async def finalize(self, stall):
        print(f"finalized {stall.metadata.name}")


def setup(manager):
    print(f"library {reconcilekit.__file__}")
    manager.controller(Stall).owns(ConfigMap).complete(Stalls(manager.client), sharded=True)


if __name__ == "__main__":
    reconcilekit.run(setup)
