"""The pytest plugin: a local control plane, a client and a namespace as fixtures.

pytest loads this in every project that has reconcilekit installed, so it imports nothing more until a
fixture is used, and works without the `testing` extra.
"""

from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from reconcilekit.client import Client
    from reconcilekit.testing.control_plane import ControlPlane

try:
    from pytest_asyncio import fixture as async_fixture
except ImportError:
    from pytest import fixture as async_fixture  # type: ignore[no-redef]  # noqa: PT013


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "reconcilekit_controller_manager",
        "run kube-controller-manager in the control_plane fixture",
        type="bool",
        default=False,
    )


@pytest.fixture(scope="session")
def control_plane(pytestconfig: pytest.Config) -> Iterator["ControlPlane"]:
    """A real API server that all tests share."""
    try:
        from reconcilekit.testing.control_plane import ControlPlane
    except ModuleNotFoundError as error:
        pytest.fail(f"{error}. Install reconcilekit with its `testing` extra.", pytrace=False)

    with ControlPlane(controller_manager=pytestconfig.getini("reconcilekit_controller_manager")) as plane:
        yield plane


@async_fixture
async def client(control_plane: "ControlPlane") -> AsyncIterator["Client"]:
    """An administrator's client for `control_plane`."""
    from reconcilekit.client import Client

    async with Client(control_plane.config) as client:
        yield client


@pytest.fixture
def namespace(control_plane: "ControlPlane") -> str:
    """The name of a new, empty namespace in `control_plane`."""
    return control_plane.create_namespace()
