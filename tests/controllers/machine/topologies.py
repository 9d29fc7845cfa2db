"""What the tests of topologies share."""

from reconcilekit.controllers.machine.api import Cluster, MachineDeployment
from tests.controllers.machine.objects import PREFIX, adding, kubeconfig, patch, template_ref, variable
from tests.controllers.machine.world import add_topology

OF_TOPOLOGY = "topology.cluster.x-k8s.io/"
OWNED = {PREFIX + "cluster-name": "c", OF_TOPOLOGY + "owned": ""}
MACHINES = {"machineInfrastructure": {"templateRef": template_ref("ToyMachineTemplate", "t")}}
CHECKED = {"healthCheck": {"checks": {"nodeStartupTimeoutSeconds": 100}}}
FLAVORED = {
    "variables": [variable("flavor", {"type": "string", "default": "small"})],
    "patches": [
        patch(
            "ToyMachineTemplate",
            {"controlPlane": True, "machineDeploymentClass": {"names": ["*"]}},
            adding("flavor", variable="flavor"),
        )
    ],
}
LARGE = {"variables": [{"name": "flavor", "value": "large"}]}
NEXT = "v1.34.0"


async def start(world, *objects, provider=True):
    await world.start(extra=add_topology, provider=provider)
    await world.create(kubeconfig(), *objects)


async def change(world, **topology):
    await world.edit(Cluster, "c", {"topology": topology})


async def reconciled(world):
    return await world.says(Cluster, "c", "TopologyReconciled")


async def workers(world):
    return {
        one.metadata.labels[OF_TOPOLOGY + "deployment-name"]: one
        for one in await world.all(MachineDeployment)
    }


async def copies(world, kind="ToyMachineTemplate"):
    return await world.all(kind, labels=OWNED)


async def versions(world):
    [plane] = await world.all("ToyControlPlane")
    return [
        plane["spec"]["version"],
        *(one.spec.template.spec.version for one in (await workers(world)).values()),
    ]


async def plane_reports(world):
    [plane] = await world.all("ToyControlPlane")
    await world.status("ToyControlPlane", plane.metadata.name, version=plane["spec"]["version"])
    await world.wait(15)
