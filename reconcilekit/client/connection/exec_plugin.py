"""Running a kubeconfig's credential plugin. What it prints is secret, so no message quotes it."""

import asyncio
import base64
import math
import os
import shutil
import signal
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from reconcilekit import kube_yaml
from reconcilekit.client.connection.endpoint import Endpoint, Issued
from reconcilekit.client.connection.kubeconfig_file import Cluster, Exec
from reconcilekit.client.errors import ConfigError, ConnectError
from reconcilekit.clock import SystemClock

_V1 = "client.authentication.k8s.io/v1"
_V1BETA1 = "client.authentication.k8s.io/v1beta1"
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
# Every request waits for the plugin, so one that hangs must not be waited for without end.
_LONGEST_RUN = 120.0
_LONGEST_HEAD_START = 10.0


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _Output(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


class ExecPlugin:
    """A program that prints an `ExecCredential`. Its standard error is this process's, as with kubectl."""

    def __init__(
        self, spec: Exec, *, origin: str, folder: Path, cluster: Cluster, endpoint: Endpoint
    ) -> None:
        if not spec.command:
            raise ConfigError(f"{origin}: exec has no command; add one")
        if spec.api_version not in (_V1, _V1BETA1):
            raise ConfigError(
                f"{origin}: exec has the apiVersion {spec.api_version!r}; use {_V1} or {_V1BETA1}"
            )
        self._spec, self._cluster, self._endpoint = spec, cluster, endpoint
        self._name = f"the credential plugin {spec.command!r} of {origin}"
        self._environment = {variable.name: variable.value for variable in spec.env}
        self._interactive = self._may_prompt()
        # A bare name is looked up in PATH; anything else is relative to the kubeconfig.
        command = shutil.which(folder / spec.command if os.sep in spec.command else spec.command)
        if command is None:
            remedy = spec.install_hint.strip() or "install it, or correct the command"
            raise ConfigError(f"{self._name} was not found or is not executable; {remedy}")
        self._command = command

    def _may_prompt(self) -> bool:
        mode = self._spec.interactive_mode or "IfAvailable"
        if mode not in ("Never", "IfAvailable", "Always"):
            raise ConfigError(
                f"{self._name} has the interactiveMode {mode!r}; use Never, IfAvailable or Always"
            )
        if mode == "Always" and not os.isatty(0):
            raise ConfigError(
                f"{self._name} has the interactiveMode Always, and standard input is no terminal; "
                "use credentials that need no prompt"
            )
        return mode != "Never" and os.isatty(0)

    async def run(self) -> Issued:
        try:
            async with asyncio.timeout(_LONGEST_RUN):
                return self._parse(await self._output())
        except TimeoutError:
            problem = f"did not finish in {_LONGEST_RUN:g} s"
        except OSError as error:
            problem = f"could not be run ({error.strerror})"
        except msgspec.ValidationError as error:
            problem = f"printed a malformed ExecCredential ({error})"
        except ValueError as error:
            problem = f"printed something other than an ExecCredential ({error})"
        raise self._failure(problem)

    def _failure(self, problem: str) -> ConnectError:
        return ConnectError(f"{self._name} {problem}; run it by hand to see why")

    async def _output(self) -> bytes:
        # In a group of its own, a wrapper script can be ended together with its children.
        own_group = os.name == "posix" and not self._interactive
        information = await asyncio.to_thread(self._information)
        process = await asyncio.create_subprocess_exec(
            self._command,
            *self._spec.args,
            env={**os.environ, **self._environment, "KUBERNETES_EXEC_INFO": information},
            stdin=None if self._interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=own_group,
        )
        try:
            output = await _all_of(process.stdout)
            await process.wait()
        except (asyncio.CancelledError, kube_yaml.YamlError):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL) if own_group else process.kill()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.communicate(), 1)
            raise
        if process.returncode:
            del output
            raise self._failure(f"failed with exit code {process.returncode}")
        return output

    def _information(self) -> str:
        spec: dict[str, Any] = {"interactive": self._interactive}
        if self._spec.provide_cluster_info:
            cluster, authority = self._cluster, self._endpoint.authority
            authority = authority.read_bytes() if isinstance(authority, Path) else authority
            fields = {
                "server": cluster.server,
                "tls-server-name": cluster.tls_server_name,
                "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
                "certificate-authority-data": base64.b64encode(authority or b"").decode(),
                "proxy-url": cluster.proxy_url,
                "disable-compression": cluster.disable_compression,
                "config": next(
                    (e.extension for e in cluster.extensions if e.name == _CLUSTER_EXTENSION), None
                ),
            }
            spec["cluster"] = {name: value for name, value in fields.items() if value}
        request = {"apiVersion": self._spec.api_version, "kind": "ExecCredential", "spec": spec}
        return msgspec.json.encode(request).decode()

    def _parse(self, printed: bytes) -> Issued:
        document = kube_yaml.load(printed)
        if not isinstance(document, dict):
            raise ValueError("it is no JSON or YAML object")
        output = msgspec.convert(document, _Output)
        status = output.status
        token = (status.token or "").strip()
        certificate, key = status.client_certificate_data, status.client_key_data
        if output.api_version != self._spec.api_version:
            raise self._failure(f"answered in another apiVersion than {self._spec.api_version}")
        if bool(certificate) != bool(key):
            raise self._failure("gave only one of a certificate and its key")
        if not (token or certificate) or not token.isprintable():
            raise self._failure("gave neither a usable token nor a certificate")
        lifetime = math.inf
        if status.expiration_timestamp:
            left = (status.expiration_timestamp - SystemClock().now()).total_seconds()
            # Renewed a little early, so that it does not expire on the way to the server.
            lifetime = left - min(left / 10, _LONGEST_HEAD_START)
        return Issued(
            lifetime=lifetime,
            authorization=f"Bearer {token}" if token else None,
            certificate=certificate.encode() if certificate else None,
            key=key.encode() if key else None,
        )


async def _all_of(stream: Any) -> bytes:
    output = bytearray()
    while chunk := await stream.read(2**16):
        output += chunk
        kube_yaml.check_size(output)
    return bytes(output)
