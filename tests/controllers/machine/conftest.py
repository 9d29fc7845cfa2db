import pytest

from reconcilekit.testing import in_memory_cluster
from tests.controllers.machine.objects import core_crds, open_crds
from tests.controllers.machine.world import World


@pytest.fixture
async def world():
    """Without a garbage collector, since no step may wait for one."""
    async with (
        in_memory_cluster(kinds=[*core_crds(), *open_crds()], garbage_collection=False) as management,
        in_memory_cluster(name="workload", clock=management.clock) as workload,
    ):
        yield World(management, workload)
