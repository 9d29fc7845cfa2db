"""The pytest plugin: a test cluster, a local control plane, a client and a namespace as fixtures.

pytest loads this in every project that has reconcilekit installed, so it imports nothing more until a
fixture is used, and works without the `testing` extra.
"""

from collections.abc import AsyncIterator, Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from reconcilekit import testing
from reconcilekit.testing.progress import TERMINAL

if TYPE_CHECKING:
    from reconcilekit.client import Client
    from reconcilekit.testing import ControlPlane, TestCluster

try:
    from pytest_asyncio import fixture as async_fixture
except ImportError:
    from pytest import fixture as async_fixture  # type: ignore[no-redef]  # noqa: PT013

_SERVERS = ("memory", "real")
_CONTROLLER_MANAGER = "reconcilekit_controller_manager"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        _CONTROLLER_MANAGER,
        "run kube-controller-manager in the control_plane fixture",
        type="bool",
        default=False,
    )
    parser.addoption(
        "--cluster-server",
        choices=_SERVERS,
        default="memory",
        help="the API server behind reconcilekit's cluster fixture, where no marker names one",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        'cluster(*servers, kinds=(), garbage_collection=True): set up the cluster fixture on "memory", '
        '"real" or each in turn',
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    servers = next((mark.args for mark in metafunc.definition.iter_markers("cluster") if mark.args), ())
    if unknown := [server for server in servers if server not in _SERVERS]:
        pytest.fail(f'the cluster marker takes "memory" and "real", not {unknown[0]!r}', pytrace=False)
    if servers and "_cluster_plane" in metafunc.fixturenames:
        metafunc.parametrize("_cluster_plane", servers, indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    plugins = item.config.pluginmanager
    reporter, capture = plugins.get_plugin("terminalreporter"), plugins.get_plugin("capturemanager")
    if not (reporter and capture and reporter.isatty) or hasattr(item.config, "workerinput"):
        return (yield)

    def past_the_capture(text: str) -> None:
        with capture.global_and_fixture_disabled():
            print(text, end="", flush=True)

    token = TERMINAL.set(past_the_capture)
    try:
        return (yield)
    finally:
        TERMINAL.reset(token)


@pytest.fixture
def _cluster_plane(request: pytest.FixtureRequest) -> "ControlPlane | None":
    server = getattr(request, "param", request.config.getoption("cluster_server"))
    return request.getfixturevalue("control_plane") if server == "real" else None


@async_fixture
async def cluster(
    request: pytest.FixtureRequest, _cluster_plane: "ControlPlane | None"
) -> AsyncIterator["TestCluster"]:
    """A cluster for this test: in memory and on virtual time, unless the `cluster` marker says "real"."""
    options: dict[str, Any] = {}
    for mark in request.node.iter_markers("cluster"):
        options = mark.kwargs | options
    if _cluster_plane is None:
        options.pop("teardown_timeout", None)
        context = testing.in_memory_cluster(**options)
    elif options.pop("garbage_collection", False) and not request.config.getini(_CONTROLLER_MANAGER):
        pytest.fail(
            f"garbage collection on the real server needs {_CONTROLLER_MANAGER} = true", pytrace=False
        )
    else:
        context = testing.real_cluster(_cluster_plane, **options)
    async with context as cluster:
        yield cluster


@pytest.fixture(scope="session")
def control_plane(pytestconfig: pytest.Config) -> Iterator["ControlPlane"]:
    """A real API server that all tests share."""
    with testing.ControlPlane(controller_manager=pytestconfig.getini(_CONTROLLER_MANAGER)) as plane:
        yield plane


@async_fixture
async def kube_client(control_plane: "ControlPlane") -> AsyncIterator["Client"]:
    """An administrator's client for `control_plane`. The name `client` is pytest-django's and pytest-flask's."""
    from reconcilekit.client import Client

    async with Client(control_plane.config) as client:
        yield client


@pytest.fixture
def namespace(control_plane: "ControlPlane") -> str:
    """The name of a new, empty namespace in `control_plane`."""
    return control_plane.create_namespace()
