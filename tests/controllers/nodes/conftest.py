import pytest

from tests.controllers.disruption import karpenter as k
from tests.controllers.nodes.world import World


@pytest.fixture
def world(cluster, tmp_path):
    cluster.install(*k.kinds())
    return World(cluster, tmp_path)
