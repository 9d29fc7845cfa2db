import pytest

from tests.controllers.cluster import karmada as k


@pytest.fixture
def fleet(cluster):
    return k.Fleet(cluster.client, cluster.clock)


@pytest.fixture
def start(cluster):
    async def start(setup, **options):
        manager = await cluster.start(setup, **options)
        await cluster.settle()
        return manager

    return start


@pytest.fixture
def wait(cluster):
    return lambda seconds: cluster.advance(seconds * k.SECOND)
