"""How etcd, kube-apiserver and kube-controller-manager are configured to form a cluster on loopback."""

import base64
import os
import shlex
import shutil
import ssl
import tempfile
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path

import yaml

from reconcilekit.testing.control_plane.binaries import find_binary
from reconcilekit.testing.control_plane.certificates import CertificateAuthority
from reconcilekit.testing.control_plane.endpoint import Endpoint
from reconcilekit.testing.control_plane.errors import ControlPlaneError
from reconcilekit.testing.control_plane.processes import Process, Sandbox
from reconcilekit.testing.control_plane.webhooks import Wiring

_KUBECTL = """#!/bin/sh
case "$KUBECONFIG" in "" | {}) export KUBECONFIG={} ;; esac
exec {} "$@"
"""


class Servers:
    """The addresses and credentials of one control plane, and the means to start each of its servers."""

    def __init__(self, sandbox: Sandbox, binaries: Path | None, start_timeout: timedelta) -> None:
        self._sandbox = sandbox
        self._binaries = binaries
        self._start_timeout = start_timeout
        self._ambient_kubeconfig = os.environ.get("KUBECONFIG", "")
        self._folder = folder = sandbox.folder
        self._authority = authority = CertificateAuthority()
        self._ca_file = folder / "ca.crt"
        self._ca_file.write_bytes(authority.certificate)
        certificate, key = authority.issue_server().write(folder, "serving")
        self._serving = {
            "bind-address": "127.0.0.1",
            "tls-cert-file": certificate,
            "tls-private-key-file": key,
        }
        _, self._token_key = authority.issue_server().write(folder, "service-accounts")
        tls = ssl.create_default_context(cafile=self._ca_file)
        tls.load_cert_chain(*authority.issue_client("admin", ["system:masters"]).write(folder, "admin"))
        # An authority of its own, or a certificate from `add_user` would get past RBAC by way of etcd.
        etcd_authority, self._etcd_ca_file = CertificateAuthority(), folder / "etcd-ca.crt"
        self._etcd_ca_file.write_bytes(etcd_authority.certificate)
        self._etcd_pair = etcd_authority.issue_server(also_client=True).write(folder, "etcd")
        etcd_tls = ssl.create_default_context(cafile=self._etcd_ca_file)
        etcd_tls.load_cert_chain(*self._etcd_pair)
        self.etcd = Endpoint(sandbox.reserve_port(), etcd_tls)
        self.api = Endpoint(sandbox.reserve_port(), tls)
        self.kubeconfig = self.write_kubeconfig("admin", ["system:masters"])

    def write_kubeconfig(self, user: str, groups: Sequence[str]) -> Path:
        pair = self._authority.issue_client(user, groups)
        cluster = {"server": self.api.url, "certificate-authority-data": _text(self._authority.certificate)}
        credentials = {"client-certificate-data": _text(pair.certificate), "client-key-data": _text(pair.key)}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": user, "user": credentials}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": user}}],
            "current-context": "local",
        }
        with tempfile.NamedTemporaryFile("w", prefix="kubeconfig-", dir=self._folder, delete=False) as file:
            yaml.safe_dump(kubeconfig, file)
        return Path(file.name)

    def bind_kubectl(self, program: Path) -> Path:
        """A script among links to the other programs. Only a `KUBECONFIG` that is set just for it counts."""
        script = self._folder / "bin" / "kubectl"
        if not script.exists():
            script.parent.mkdir()
            for name in ("etcd", "kube-apiserver", "kube-controller-manager"):
                script.with_name(name).symlink_to(program.absolute().with_name(name))
            words = self._ambient_kubeconfig, self.kubeconfig, program.absolute()
            script.write_text(_KUBECTL.format(*(shlex.quote(str(word)) for word in words)))
            script.chmod(0o700)
        return script

    def new_wiring(self) -> Wiring:
        folder = Path(tempfile.mkdtemp(prefix="webhooks-", dir=self._folder))
        return Wiring(self.api, self._authority, folder, self._sandbox.reserve_port(), self._start_timeout)

    def start_etcd(self) -> Process:
        peer = Endpoint(self._sandbox.reserve_port(), self.etcd.tls).url
        tls = {
            "cert-file": self._etcd_pair[0],
            "key-file": self._etcd_pair[1],
            "trusted-ca-file": self._etcd_ca_file,
            "client-cert-auth": "true",
        }
        defaults = {
            **tls,
            **{f"peer-{flag}": value for flag, value in tls.items()},
            "data-dir": self._folder / "etcd",
            "listen-client-urls": self.etcd.url,
            "advertise-client-urls": self.etcd.url,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
            # A lone member still waits out an election before it serves.
            "heartbeat-interval": 20,
            "election-timeout": 100,
            "unsafe-no-fsync": "true",
        }
        return self._start("etcd", defaults, (), self.etcd, "/health")

    def back_up_etcd(self) -> None:
        shutil.rmtree(self._folder / "etcd-backup", ignore_errors=True)
        shutil.copytree(self._folder / "etcd", self._folder / "etcd-backup")

    def restore_etcd(self) -> None:
        if not (self._folder / "etcd-backup").exists():
            raise ControlPlaneError("There is no backup to restore. Call back_up_etcd() first.")
        shutil.rmtree(self._folder / "etcd")
        shutil.copytree(self._folder / "etcd-backup", self._folder / "etcd")

    def start_api_server(self, flags: Sequence[str]) -> Process:
        defaults = {
            **self._serving,
            "secure-port": self.api.port,
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",  # Endpoints may not hold a loopback address
            "etcd-servers": self.etcd.url,
            "etcd-cafile": self._etcd_ca_file,
            "etcd-certfile": self._etcd_pair[0],
            "etcd-keyfile": self._etcd_pair[1],
            "cert-dir": self._folder,
            "client-ca-file": self._ca_file,
            "authorization-mode": "RBAC",
            "service-account-issuer": self.api.url,
            "service-account-key-file": self._token_key,
            "service-account-signing-key-file": self._token_key,
            "service-cluster-ip-range": "10.0.0.0/16",
            "disable-admission-plugins": "ServiceAccount",
            "allow-privileged": "true",
        }
        return self._start(
            "kube-apiserver", defaults, flags, self.api, "/readyz", "/api/v1/namespaces/default"
        )

    def start_controller_manager(self, flags: Sequence[str]) -> Process:
        health = Endpoint(self._sandbox.reserve_port(), self.api.tls)
        defaults = {
            **self._serving,
            "secure-port": health.port,
            "kubeconfig": self.kubeconfig,
            "leader-elect": "false",
            "root-ca-file": self._ca_file,
            "service-account-private-key-file": self._token_key,
            "flex-volume-plugin-dir": self._folder / "volume-plugins",  # else it creates one under /usr
            # With no kubelet, these two would declare every Node dead and remove its Pods.
            "controllers": "*,-nodelifecycle,-podgc",
            "kube-api-qps": 200,
            "kube-api-burst": 400,
        }
        return self._start("kube-controller-manager", defaults, flags, health, "/healthz")

    def _start(
        self, name: str, defaults: Mapping[str, object], flags: Sequence[str], endpoint: Endpoint, *paths: str
    ) -> Process:
        # Repeating a list-valued flag would add to our value instead of replacing it.
        given = {flag.partition("=")[0] for flag in flags}
        ours = [f"--{flag}={value}" for flag, value in defaults.items() if f"--{flag}" not in given]
        process = self._sandbox.start(name, [find_binary(name, self._binaries), *ours, *flags])
        try:
            process.wait_until(lambda: endpoint.answers(*paths), self._start_timeout)
        except BaseException:
            process.stop()
            raise
        return process


def _text(pem: bytes) -> str:
    return base64.b64encode(pem).decode()
