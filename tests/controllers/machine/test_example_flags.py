"""What the example operator's own flags do."""

import pytest

from examples import machine_operator
from reconcilekit.controllers.machine.api import Cluster, MachineDeployment, MachineSet
from tests.controllers.machine.objects import (
    class_objects,
    deployment,
    make,
    new_image,
    ref,
    templates,
    topology_cluster,
)


async def start(world, *flags):
    def setup(manager):
        manager.flags = machine_operator.parser.parse_args(flags)
        machine_operator.setup(manager)

    await world.cluster.start(setup)


@pytest.mark.parametrize(("flags", "made"), [([], 1), (["--no-topology"], 0), (["--watch-filter=other"], 0)])
async def test_a_topology_can_be_left_alone(world, flags, made):
    await start(world, *flags)
    await world.create(*class_objects(), topology_cluster())
    assert len(await world.all("ToyCluster")) == made


async def test_history_is_kept_and_a_missing_template_is_looked_for_as_often_as_asked(world):
    await start(world, "--revision-history-limit=1", "--retry-interval=0.25")
    await world.create(
        make(Cluster, "c", {"infrastructureRef": ref("ToyCluster", "c")}), *templates(), deployment(0)
    )
    await world.edit(MachineDeployment, "d", new_image())
    await world.create(*templates("t2"))
    await world.wait(1)
    assert len(await world.all(MachineSet)) == 2
