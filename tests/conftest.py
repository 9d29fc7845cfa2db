"""What every test shares: repeatable properties, and no way to the developer's own cluster."""

import asyncio
import os
import socket
from pathlib import Path

import hypothesis
import pytest
from hypothesis.internal.conjecture import providers

from reconcilekit.testing import virtual_time
from tests.support.ports import reserved_port

hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("repeatable")


@pytest.fixture(scope="session", autouse=True)
def _same_examples_in_every_run():
    """hypothesis mixes in the constants of whichever modules are loaded, which depends on the tests before."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(providers, "_get_local_constants", lambda: providers._local_constants)
        yield


@pytest.fixture(scope="session", autouse=True)
def _away_from_real_clusters(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        # The control plane's programs and pip's settings stay where they were.
        for variable, folder in [("XDG_CACHE_HOME", ".cache"), ("XDG_CONFIG_HOME", ".config")]:
            patch.setenv(variable, os.environ.get(variable) or str(Path.home() / folder))
        patch.setenv("HOME", str(home))
        patch.setenv("KUBECONFIG", str(home / "no-kubeconfig"))
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        patch.delenv("KUBERNETES_SERVICE_PORT", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def _away_from_any_cloud():
    """The manual's pages make AWS clients, which would look for credentials, even at the instance metadata service."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        yield


@pytest.fixture
def client(kube_client):
    return kube_client


@pytest.fixture
async def virtual():
    """Virtual time, for a test that needs no cluster."""
    with virtual_time():
        yield


@pytest.fixture
async def skip(monkeypatch):
    """Moves the event loop's clock on by some seconds, so a deadline on real sockets need not be a short one."""
    loop, skipped = asyncio.get_running_loop(), []
    real_time = loop.time
    monkeypatch.setattr(loop, "time", lambda: real_time() + sum(skipped))
    return skipped.append


@pytest.fixture
def port():
    with reserved_port() as port:
        yield port


@pytest.fixture
def shops(cluster, request):
    from tests.support.shops import Shop, Shops

    cluster.install(Shop)
    return Shops(cluster, request.getfixturevalue("namespace") if "[real" in request.node.name else "default")
