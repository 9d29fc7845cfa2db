"""What a test cluster stands on, and the in-memory server as one such backend."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from reconcilekit.client.transport import Transport
from reconcilekit.runtime import Manager
from reconcilekit.tasks import resolved
from reconcilekit.testing.crds import CRDSource, collect_crds
from reconcilekit.testing.memory.builtin.kinds import CRDS
from reconcilekit.testing.memory.server import MemoryServer
from reconcilekit.testing.memory.webhooks import AdmissionWebhook, Send, Service
from reconcilekit.webhook import WebhookServer
from reconcilekit.webhook.registration import CONVERSION_PATH


class Backend(Transport, Protocol):
    def install(self, sources: Sequence[CRDSource]) -> None: ...

    def install_webhooks(self, manager: Manager) -> None: ...

    async def watches_are_current(self) -> bool:
        """Whether every open watch has delivered all that has happened."""
        ...


class MemoryBackend(MemoryServer):
    def install(self, sources: Sequence[CRDSource]) -> None:
        for crd in _crds(sources):
            self.add_crd(crd)

    def install_webhooks(self, manager: Manager) -> None:
        server = WebhookServer.of(manager)
        routes, registration = server._serve_in_process(), server._registration

        def sender(path: str) -> Send:
            return lambda body: routes[path](lambda mib: resolved(body))

        admission = [
            AdmissionWebhook(
                each["kind"].startswith("Mutating"), entry, sender(entry["clientConfig"]["path"])
            )
            for each in registration.configurations("memory", lambda path: {"path": path})
            for entry in each["webhooks"]
        ]
        for name in registration.conversions:
            if (crd := self.store.get(CRDS, "", name)) is None:
                raise ValueError(f"install the CRD {name} before its conversion webhook, as with kinds=[...]")
            registration.conversion_for(crd.obj, lambda path: {})  # Raises if a version has no Spoke.
        service = Service(admission, dict.fromkeys(registration.conversions, sender(CONVERSION_PATH)))
        self.writer.webhooks.services.append(service)
        manager.resources.callback(self.writer.webhooks.services.remove, service)

    async def watches_are_current(self) -> bool:
        return True


def _crds(sources: Sequence[CRDSource]) -> list[Mapping[str, Any]]:
    models: tuple[Any, ...] = tuple(source for source in sources if isinstance(source, type))
    crds = list(_remembered_crds(models, None))
    for source in sources:
        if isinstance(source, Mapping):
            crds.append(source)
        elif not isinstance(source, type):
            path = Path(source).resolve()
            files = path.iterdir() if path.is_dir() else [path]
            crds += _remembered_crds((path,), tuple(file.stat().st_mtime_ns for file in files))
    return crds


@functools.lru_cache(maxsize=64)
def _remembered_crds(sources: tuple[CRDSource, ...], file_times: object) -> list[Mapping[str, Any]]:
    # Generating or parsing a large CRD takes longer than a whole test.
    return collect_crds(sources)
