"""Points the API server at webhooks on loopback, and returns only when it really calls them."""

import base64
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reconcilekit.testing.control_plane.certificates import CertificateAuthority
from reconcilekit.testing.control_plane.crds import _CRDS, _create_or_update
from reconcilekit.testing.control_plane.endpoint import Endpoint, RefusedError
from reconcilekit.testing.control_plane.errors import ControlPlaneError

if TYPE_CHECKING:
    from reconcilekit.webhook.registration import Registration


class Wiring:
    """One webhook server's address and certificate, and what the API server has been told of them."""

    def __init__(
        self, api: Endpoint, authority: CertificateAuthority, folder: Path, port: int, timeout: timedelta
    ) -> None:
        self.address = f"127.0.0.1:{port}"
        self.cert_dir = folder
        self._api, self._authority, self._timeout = api, authority, timeout
        self._name = f"webhooks-{port}"
        self._undo: list[Callable[[], None]] = []
        authority.issue_server().write(folder, "tls")

    def install(self, registration: "Registration") -> None:
        try:
            for name in registration.conversions:
                self._install_conversion(name, registration)
            for configuration in registration.configurations(self._name, self._client_config):
                self._install_admission(configuration)
        except BaseException:
            self.remove()
            raise

    def remove(self) -> None:
        while self._undo:
            self._undo.pop()()

    def _client_config(self, path: str) -> dict[str, Any]:
        bundle = base64.b64encode(self._authority.certificate).decode()
        return {"url": f"https://{self.address}{path}", "caBundle": bundle}

    def _install_admission(self, configuration: dict[str, Any]) -> None:
        """Nothing reports that a configuration is in force, so it gets one more hook, which a probe trips over."""
        kind = configuration["kind"].lower()
        marker = f"{self._name}.{kind}.reconcilekit.dev"
        tripwire = {
            "name": marker,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 1,
            "clientConfig": self._client_config("/not-served"),
            "objectSelector": {"matchLabels": {marker: "probe"}},
            "rules": [
                {
                    "apiGroups": [""],
                    "apiVersions": ["v1"],
                    "resources": ["podtemplates"],
                    "operations": ["CREATE"],
                }
            ],
        }
        probe = {
            "metadata": {"name": "probe", "labels": {marker: "probe"}},
            "template": {"spec": {"containers": [{"name": "probe", "image": "probe"}]}},
        }

        def in_force() -> bool:
            try:
                self._api.request("POST", "/api/v1/namespaces/default/podtemplates?dryRun=All", probe)
            except RefusedError as error:
                return marker in str(error)
            return False

        def remove() -> None:
            self._api.request("DELETE", f"{path}/{self._name}")
            self._wait(lambda: not in_force())

        path = f"/apis/admissionregistration.k8s.io/v1/{kind}s"
        self._api.request("POST", path, configuration | {"webhooks": [tripwire, *configuration["webhooks"]]})
        self._undo.append(remove)
        self._wait(in_force)

    def _install_conversion(self, name: str, registration: "Registration") -> None:
        try:
            crd = self._api.request("GET", f"{_CRDS}/{name}")
        except RefusedError as error:
            raise ControlPlaneError(
                f"Install the CRD {name} before its conversion webhook. {error}"
            ) from None
        self._set_conversion(name, registration.conversion_for(crd, self._client_config), marked=True)
        self._undo.append(lambda: self._set_conversion(name, {"strategy": "None"}, marked=False))

    def _set_conversion(self, name: str, conversion: dict[str, Any], *, marked: bool) -> None:
        """A category changes along with it, because that shows in discovery once the server has caught up."""
        crd = self._api.request("GET", f"{_CRDS}/{name}")
        spec, names = crd["spec"], crd["spec"]["names"]
        others = [category for category in names.get("categories", ()) if category != self._name]
        spec["conversion"], names["categories"] = conversion, others + ([self._name] if marked else [])
        del crd["metadata"]["resourceVersion"]
        _create_or_update(self._api, crd)
        version = next(each["name"] for each in spec["versions"] if each["served"])

        def caught_up() -> bool:
            served = self._api.request("GET", f"/apis/{spec['group']}/{version}")["resources"]
            own = next(each for each in served if each["name"] == names["plural"])
            return (self._name in own.get("categories", ())) == marked

        self._wait(caught_up)

    def _wait(self, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + self._timeout.total_seconds()
        while not done():
            if time.monotonic() > deadline:
                raise ControlPlaneError(
                    f"The API server did not notice a change of webhooks in {self._timeout}."
                )
            time.sleep(0.02)
