"""A certificate that the operator makes itself, shares through a Secret, and has the API server trust.

Every replica does all of this, since webhooks must answer before there is a leader. They agree because each write is
conditional, and because the CA bundles are nothing but a copy of what the Secret holds.
"""

import asyncio
import base64
import tempfile
from datetime import timedelta
from functools import partial
from pathlib import Path

from reconcilekit.api.core.v1 import Secret
from reconcilekit.client import (
    ApiError,
    Client,
    ConfigError,
    MergePatch,
    TransportError,
    retry_on_conflict,
)
from reconcilekit.client.applying import send_apply
from reconcilekit.clock import Clock
from reconcilekit.logs import get_logger
from reconcilekit.metrics import Metrics
from reconcilekit.model import GroupVersionKind, Json, ObjectKey, ObjectMeta
from reconcilekit.model.merge_patch import merge_patch_between
from reconcilekit.webhook.certificates import ServingContext
from reconcilekit.webhook.keyring import Certificate, Keyring
from reconcilekit.webhook.registration import Registration, secret_name
from reconcilekit.webhook.settings import Settings

log = get_logger(__name__)

_SECRET_TYPE = "reconcilekit.dev/webhook-certificate"
# Each API server must have heard of a new bundle before a replica serves what only that bundle holds.
_ROUNDS_TO_SPREAD, _ROUNDS_OF_OVERLAP = 3, 30
_TROUBLE = (ApiError, ConfigError, TransportError, OSError)


class OwnCertificate:
    """`client` must be able to write without leading."""

    def __init__(
        self,
        client: Client,
        service: ObjectKey,
        settings: Settings,
        registration: Registration,
        clock: Clock,
        metrics: Metrics,
    ) -> None:
        self.context = ServingContext(settings.client_ca)
        self._client, self._service, self._settings = client, service, settings
        self._clock, self._metrics = clock, metrics
        self._secret = ObjectKey(namespace=service.namespace, name=secret_name(service.name))
        self._holders = registration.holders_of_bundles(settings.configuration or "")
        self._served: Certificate | None = None
        self._published, self._rounds_since = b"", 0
        self._last_error = ""

    @property
    def problem(self) -> str | None:
        """Why the API server cannot be calling this replica."""
        if self._served and self._served.expires <= self._clock.now():
            return f"the webhook certificate has expired: {self._last_error}"
        return None if self._published else f"the webhook certificate is not trusted yet: {self._last_error}"

    async def start(self) -> None:
        try:
            keyring = await retry_on_conflict(self._renew)
            # Of all that the Secret holds, the oldest has been trusted for longest.
            self._serve(keyring.servable[0])
        except _TROUBLE as error:
            raise ConfigError(
                f"cannot get a webhook certificate from the Secret {self._secret}: {error}"
            ) from None
        await self._round()

    async def run(self, interval: timedelta) -> None:
        while True:
            await asyncio.sleep(interval.total_seconds())
            await self._round()

    async def _round(self) -> None:
        self._metrics.certificate_reads.inc()
        try:
            keyring = await retry_on_conflict(self._renew)
            if self._served and self._served.pem not in keyring.bundle:
                self._serve(keyring.servable[0])
            await self._publish(keyring.bundle)
            is_over = self._served is None or self._served.expires <= self._clock.now()
            if self._served != keyring.servable[-1] and (self._rounds_since >= _ROUNDS_TO_SPREAD or is_over):
                self._serve(keyring.servable[-1])
        except _TROUBLE as error:
            self._metrics.certificate_errors.inc()
            self._last_error = str(error)
            log.warning("cannot keep the webhook certificate current", error=self._last_error)

    async def _renew(self) -> Keyring:
        secret = await self._client.find(Secret, self._secret)
        if secret and secret.type != _SECRET_TYPE:
            raise ConfigError(
                f"the Secret {self._secret} was not made by this operator; delete it if nothing needs it"
            )
        stored = Keyring.of(secret.data if secret else {})
        keyring = stored.renewed(
            f"{self._service.name}.{self._service.namespace}.svc",
            self._clock.now(),
            lifetime=self._settings.cert_lifetime,
            overlap=_ROUNDS_OF_OVERLAP * self._settings.reload_interval,
            in_use=self._served,
        )
        if secret is None:
            await self._create(keyring)
        elif keyring != stored:
            secret.data = keyring.to_data()
            await self._client.patch(secret, optimistic_lock=True)
        return keyring

    async def _create(self, keyring: Keyring) -> None:
        """RBAC can hold an apply to one name, and not a create. At a version that nothing has, it changes nothing."""
        metadata = ObjectMeta(namespace=self._secret.namespace, name=self._secret.name)
        secret = Secret(metadata=metadata, type=_SECRET_TYPE, data=keyring.to_data())
        body = secret.to_dict()
        body["metadata"]["resourceVersion"] = "1"
        await send_apply(
            await self._client._target(secret, {"field_manager": "webhook-certificate"}),
            body,
            force=True,
            former=None,
        )

    async def _publish(self, bundle: bytes) -> None:
        """One that is missing or refused keeps no other from being brought up to date."""
        encoded, errors = base64.b64encode(bundle).decode(), []
        for gvk, name in self._holders:
            try:
                if await retry_on_conflict(partial(self._give_bundle, gvk, name, encoded)):
                    self._rounds_since = 0
            except _TROUBLE as error:
                errors.append(error)
        if errors:
            self._rounds_since = 0
            raise errors[0]
        self._published, self._rounds_since = (
            bundle,
            self._rounds_since + 1 if bundle == self._published else 0,
        )

    async def _give_bundle(self, gvk: GroupVersionKind, name: str, bundle: str) -> bool:
        holder = await self._client.get(gvk, name)
        wanted = holder.to_dict()
        ours = [config for config in _client_configs(wanted) if self._is_ours(config)]
        if not ours and "webhooks" in wanted:
            raise ConfigError(f"no webhook of the {gvk.kind} {name} calls the Service {self._service}")
        if all(config.get("caBundle") == bundle for config in ours):
            return False
        for config in ours:
            config["caBundle"] = bundle
        lock = {"metadata": {"resourceVersion": holder.metadata.resource_version}}
        await self._client.patch(holder, MergePatch(merge_patch_between(holder.to_dict(), wanted) | lock))
        log.info("updated a CA bundle", kind=gvk.kind, name=name)
        return True

    def _is_ours(self, config: Json) -> bool:
        service = config.get("service") or {}
        return (service.get("namespace"), service.get("name")) == (
            self._service.namespace,
            self._service.name,
        )

    def _serve(self, certificate: Certificate) -> None:
        # The ssl module reads keys from files alone. Only this user can enter the folder.
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "pair.pem")).write_bytes(certificate.pem + (certificate.key or b""))
            self.context.load(file, file)
        self._served = certificate
        log.info(
            "serving a webhook certificate",
            serial=certificate.serial,
            expires=certificate.expires.isoformat(),
        )


def _client_configs(holder: Json) -> list[Json]:
    conversion = holder.get("spec", {}).get("conversion", {}).get("webhook", {})
    return [each["clientConfig"] for each in holder.get("webhooks", [conversion]) if "clientConfig" in each]
