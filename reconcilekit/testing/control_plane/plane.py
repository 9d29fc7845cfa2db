"""The control plane as a test sees it. Synchronous, so that one can outlive many event loops."""

import asyncio
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Self

from reconcilekit.model import parse_duration
from reconcilekit.testing.control_plane.binaries import find_binary
from reconcilekit.testing.control_plane.crds import install_crds
from reconcilekit.testing.control_plane.errors import ControlPlaneError
from reconcilekit.testing.control_plane.processes import Process, Sandbox
from reconcilekit.testing.control_plane.servers import Servers
from reconcilekit.testing.crds import CRDSource, collect_crds

if TYPE_CHECKING:
    from reconcilekit.client.connection.config import Config
    from reconcilekit.runtime import Manager

_START_ATTEMPTS = 5


class ControlPlane:
    """A real etcd and kube-apiserver on 127.0.0.1, for the length of a `with` block.

    There is no kubelet, so Pods never start. Leaving the block removes every process and file.

    Args:
        kinds: The custom kinds to serve from the start; see `install`.
        controller_manager: Also run kube-controller-manager, which collects garbage, finishes the
            deletion of namespaces, and gives Deployments their Pods.
        api_server_flags: Flags such as `"--watch-cache=false"`. Each replaces ours of the same name.
        controller_manager_flags: The same for kube-controller-manager.
        binaries: A folder that holds the programs. By default they are installed in the user's cache.
        start_timeout: How long each server, and each batch of CRDs, may take to become ready. By default
            `KUBEBUILDER_CONTROLPLANE_START_TIMEOUT`, or a minute.
    """

    def __init__(
        self,
        *,
        kinds: Iterable[CRDSource] = (),
        controller_manager: bool = False,
        api_server_flags: Sequence[str] = (),
        controller_manager_flags: Sequence[str] = (),
        binaries: str | os.PathLike[str] | None = None,
        start_timeout: timedelta | None = None,
    ) -> None:
        _refuse_text(
            kinds=kinds, api_server_flags=api_server_flags, controller_manager_flags=controller_manager_flags
        )
        self._crds = collect_crds(kinds)
        self._controller_manager = controller_manager
        self._api_server_flags = api_server_flags
        self._controller_manager_flags = controller_manager_flags
        self._binaries = None if binaries is None else Path(binaries)
        self._start_timeout = _default_start_timeout() if start_timeout is None else start_timeout
        self._cleanup = ExitStack()
        self._running: Servers | None = None
        self._api_server: Process | None = None

    def __enter__(self) -> Self:
        if self._running:
            raise ControlPlaneError(
                "This control plane is already running. Make another for a second cluster."
            )
        for _ in range(_START_ATTEMPTS - 1):
            try:
                return self._start()
            except ControlPlaneError as error:
                # Losing a port to another program is the only failure that a new attempt can mend.
                if "address already in use" not in str(error):
                    raise
        return self._start()

    def __exit__(self, *exception: object) -> None:
        self._running = self._api_server = None
        self._cleanup.close()

    @property
    def url(self) -> str:
        """The API server's address."""
        return self._servers.api.url

    @property
    def kubeconfig(self) -> Path:
        """A kubeconfig file for an administrator (group `system:masters`)."""
        return self._servers.kubeconfig

    @property
    def config(self) -> "Config":
        """The administrator's configuration, for a `Client` or a `Manager`."""
        from reconcilekit.client.connection.config import Config

        return Config(kubeconfig=self.kubeconfig)

    @property
    def kubectl(self) -> Path:
        """A kubectl for this control plane's administrator, whatever cluster your own kubeconfig names."""
        program = find_binary("kubectl", self._binaries)
        return self._running.bind_kubectl(program) if self._running else program

    def add_user(self, name: str, /, *, groups: Sequence[str] = ()) -> Path:
        """Return a kubeconfig file for a user, who may do only what RBAC grants to that name or groups."""
        _refuse_text(groups=groups)
        return self._servers.write_kubeconfig(name, groups)

    def create_namespace(self) -> str:
        """Create a namespace that nothing else uses, and return its name."""
        namespace = self._servers.api.request(
            "POST", "/api/v1/namespaces", {"metadata": {"generateName": "test-"}}
        )
        return str(namespace["metadata"]["name"])

    def install(self, *kinds: CRDSource) -> None:
        """Create or update CRDs, and wait until discovery lists them.

        Each kind is a resource class, a CRD as a dict, a YAML or JSON file, or a folder of such files.
        Classes of the same group and kind become the versions of one CRD, stored as the first.
        """
        install_crds(self._servers.api, collect_crds(kinds), self._start_timeout)

    def install_webhooks(self, manager: "Manager", /) -> Path:
        """Have the API server call a Manager's webhooks until that stops. Call it just before the Manager runs.

        The webhook server gets a loopback port and a certificate, whose folder is returned.
        """
        from reconcilekit.webhook import WebhookServer

        server, wiring = WebhookServer.of(manager), self._servers.new_wiring()
        server._serve_locally(wiring.address, wiring.cert_dir)
        wiring.install(server._registration)

        async def remove() -> None:
            if self._api_server:
                await asyncio.to_thread(wiring.remove)

        manager.resources.push_async_callback(remove)
        return wiring.cert_dir

    def stop_api_server(self) -> None:
        """Kill the API server, as a crash would. etcd keeps the data."""
        if self._api_server:
            self._api_server.stop()
            self._api_server = None

    def start_api_server(self) -> None:
        """Start the API server again at the same address, if it is stopped, and wait until it is ready."""
        if not self._api_server:
            self._api_server = self._servers.start_api_server(self._api_server_flags)

    def compact_etcd(self) -> None:
        """Discard etcd's history, so that older resource versions are answered with 410 Gone.

        The API server keeps some history of its own, until it restarts or unless `--watch-cache=false`.
        """
        etcd = self._servers.etcd
        # A write first, because etcd refuses to compact twice at one revision. Keys are in base64.
        revision = etcd.request("POST", "/v3/kv/put", {"key": "AA=="})["header"]["revision"]
        etcd.request("POST", "/v3/kv/compaction", {"revision": revision, "physical": True})

    def back_up_etcd(self) -> None:
        """Keep a copy of everything that is stored now, for `restore_etcd`. Both servers restart."""
        self._with_etcd_stopped(self._servers.back_up_etcd)

    def restore_etcd(self) -> None:
        """Go back to the last backup, resource versions included, as after a disaster. Both servers restart."""
        self._with_etcd_stopped(self._servers.restore_etcd)

    def _with_etcd_stopped(self, change: Callable[[], None]) -> None:
        self.stop_api_server()
        self._etcd.stop()
        try:
            change()
        finally:
            self._etcd: Process = self._servers.start_etcd()
            self.start_api_server()

    @property
    def _servers(self) -> Servers:
        if not self._running:
            raise ControlPlaneError(
                "The control plane is not running. Use it in `with ControlPlane() as plane:`."
            )
        return self._running

    def _start(self) -> Self:
        with ExitStack() as cleanup:
            sandbox = Sandbox()
            cleanup.callback(sandbox.close)
            servers = Servers(sandbox, self._binaries, self._start_timeout)
            self._etcd = servers.start_etcd()
            api_server = servers.start_api_server(self._api_server_flags)
            # Before the garbage collector starts, as it looks for new kinds only twice a minute.
            install_crds(servers.api, self._crds, self._start_timeout)
            if self._controller_manager:
                servers.start_controller_manager(self._controller_manager_flags)
            self._running, self._api_server, self._cleanup = servers, api_server, cleanup.pop_all()
        return self


def _default_start_timeout() -> timedelta:
    variable = "KUBEBUILDER_CONTROLPLANE_START_TIMEOUT"
    try:
        return parse_duration(os.environ.get(variable) or "1m")
    except ValueError as error:
        raise ControlPlaneError(f"{variable}: {error}") from None


def _refuse_text(**arguments: object) -> None:
    """A string is also a sequence of strings, so no type checker catches the missing brackets."""
    for name, value in arguments.items():
        if isinstance(value, str):
            raise TypeError(f"{name} takes a list: write {name}=[{value!r}].")
