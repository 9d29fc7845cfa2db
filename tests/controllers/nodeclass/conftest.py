import pytest

from reconcilekit.testing import virtual_time
from tests.controllers.disruption.karpenter import FixedClock
from tests.controllers.nodeclass.fake_aws import FakeAWS


@pytest.fixture
def aws():
    return FakeAWS()


@pytest.fixture
def clock():
    return FixedClock()


@pytest.fixture
async def providers(aws, clock):
    async with aws.providers(clock=clock) as real_ones:
        yield real_ones


@pytest.fixture
async def fast_forward():
    with virtual_time():
        yield
