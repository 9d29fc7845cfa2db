import pytest

from tests.controllers.maintenance.passes import Spies


@pytest.fixture
def spies():
    return Spies()
