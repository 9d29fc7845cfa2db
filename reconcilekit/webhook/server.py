"""Where webhooks are registered, and the HTTPS server that a Manager runs for them."""

import os
import re
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from reconcilekit.client import Client, ConfigError
from reconcilekit.model import definition_of
from reconcilekit.model.kinds import Kind, KindView, R, view_of
from reconcilekit.runtime import Manager
from reconcilekit.runtime.manager.known_kinds import look_up
from reconcilekit.runtime.serving.endpoints import Address
from reconcilekit.runtime.serving.servers import listen
from reconcilekit.tasks import in_background
from reconcilekit.webhook.admission import Defaulter, Defaulting, Judge, Problems, Validating, Validator
from reconcilekit.webhook.certificates import CertificateWatcher
from reconcilekit.webhook.conversion import Converter, H, Spoke
from reconcilekit.webhook.registration import CONVERSION_PATH, AdmissionHook, Registration
from reconcilekit.webhook.routes import Route, admission_route, application, conversion_route, measured
from reconcilekit.webhook.settings import Settings

if TYPE_CHECKING:
    from reconcilekit.webhook.own_certificate import OwnCertificate

CERTIFICATES = "k8s-webhook-server/serving-certs"


class WebhookServer:
    """A Manager's webhooks; get it with `WebhookServer.of(manager)`. It listens only if it has any."""

    def __init__(self, manager: Manager, /) -> None:
        manager.set_webhook_server(self)
        self._manager, self._metrics = manager, manager.services.metrics
        self._settings = Settings().with_flags(manager.flags)
        self._bound: Address | None = None
        self._certificate: CertificateWatcher | OwnCertificate | None = None
        self._registration = Registration()
        self._converter = Converter(self._metrics.conversion_panics)
        self._routes: dict[str, Route] = {}
        self._listening = self._is_in_process = False
        manager.add_ready_check("webhooks", self._check_ready)

    @classmethod
    def of(cls, manager: Manager, /) -> "WebhookServer":
        """The Manager's one server, made on first use."""
        server = manager.describe().webhook_server
        return server if isinstance(server, WebhookServer) else cls(manager)

    @property
    def address(self) -> Address:
        """The host and port; while running, the port that it really got."""
        return self._bound or self._settings.bind_address

    def configure(
        self,
        *,
        bind_address: str | None = None,
        cert_dir: str | os.PathLike[str] | None = None,
        client_ca: str | os.PathLike[str] | None = None,
        reload_interval: timedelta | None = None,
        service: str | None = None,
        configuration: str | None = None,
        cert_lifetime: timedelta | None = None,
    ) -> None:
        """Change where and how it listens. What is left as None stays as it is, and `--webhook-*` flags prevail.

        At first, that is `:9443`, with `tls.crt` and `tls.key` from `k8s-webhook-server/serving-certs` in the
        temporary folder, read again every 10 seconds. With `client_ca`, callers need a certificate from that file.

        With `service`, as `"NAMESPACE/NAME"`, the operator makes and rotates a certificate for that Service instead,
        and keeps the CA bundles of its CRDs and of the webhook configurations called `configuration` current.
        """
        self._check_not_started()
        self._settings = self._settings.changed(
            bind_address=bind_address,
            cert_dir=cert_dir,
            client_ca=client_ca,
            reload_interval=reload_interval,
            service=service,
            configuration=configuration,
            cert_lifetime=cert_lifetime,
        ).with_flags(self._manager.flags)

    def default(
        self,
        kind: Kind[R],
        /,
        *defaulters: Defaulter[R],
        path: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """Call each `defaulter(obj, old)` in turn on create and update. It edits `obj`, or returns another.

        `old` is None on create. `settings`, such as `{"failurePolicy": "Ignore"}`, go into the generated
        webhook configuration.
        """
        view = view_of(kind)
        self._add(view, Defaulting(view, defaulters), defaulters, ["CREATE", "UPDATE"], path, settings)

    def validate(
        self,
        kind: Kind[R],
        /,
        *validators: Validator[R],
        on_delete: Callable[[R], Problems] | None = None,
        path: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """Call each `validator(obj, old)` in turn on create and update, and `on_delete(obj)` on delete.

        Each refuses by raising a `ValueError` or an `Error`, or by returning `FieldError`s.
        The rest is as for `default`.
        """
        view = view_of(kind)
        operations = (["CREATE", "UPDATE"] if validators else []) + (["DELETE"] if on_delete else [])
        handlers = [*validators, *([on_delete] if on_delete else [])]
        self._add(view, Validating(view, validators, on_delete), handlers, operations, path, settings)

    def convert(self, hub: type[H], /, *spokes: Spoke[Any, H]) -> None:
        """Convert between the versions of a kind. Every version but the hub needs a `Spoke`."""
        self._check_not_started()
        definition, conversions = definition_of(hub), self._registration.conversions
        versions = self._converter.add(hub, spokes)
        if not conversions:
            self._route(CONVERSION_PATH, conversion_route(self._converter))
        conversions[f"{definition.plural}.{definition.gvk.group}"] = versions

    def _check_ready(self) -> None:
        if self._routes and not (self._listening or self._is_in_process):
            raise RuntimeError("the webhook server is not listening")
        if self._certificate and self._certificate.problem:
            raise RuntimeError(self._certificate.problem)

    def _add(
        self,
        view: KindView[Any],
        judge: Judge,
        handlers: Sequence[object],
        operations: Sequence[str],
        path: str | None,
        settings: Mapping[str, Any] | None,
    ) -> None:
        self._check_not_started()
        gvk, mutating = view.gvk, isinstance(judge, Defaulting)
        if not handlers or not all(map(callable, handlers)):
            raise TypeError(f"a webhook for {gvk} needs one or more functions, not {list(handlers)}")
        if path is None:
            action = "mutate" if mutating else "validate"
            path = f"/{action}-{gvk.group.replace('.', '-')}-{gvk.version}-{gvk.kind.lower()}"
        self._route(path, admission_route(judge, self._metrics.webhook_panics))
        self._registration.admission.append(
            AdmissionHook(
                mutating=mutating,
                path=path,
                gvk=gvk,
                plural=look_up(view)[0],
                operations=operations,
                settings=dict(settings or {}),
            )
        )

    def _route(self, path: str, route: Route) -> None:
        # The API server takes no other path for a webhook behind a Service.
        if not re.fullmatch(r"(/[a-z0-9]([a-z0-9.-]*[a-z0-9])?)+", path):
            raise ValueError(f"{path!r} is not a webhook path; write one like /check-widgets, in lower case")
        if path in self._routes:
            raise ValueError(
                f"{path} is served already; pass all its functions in one call, or another path="
            )
        self._routes[path] = measured(path, route, self._metrics)

    def _check_not_started(self) -> None:
        if self._manager.describe().started:
            raise RuntimeError("webhooks must be registered and configured before the Manager starts")

    def _serve_in_process(self) -> Mapping[str, Route]:
        """For an API server in this process, which needs no socket and no certificate."""
        self._is_in_process = True
        return self._routes

    def _serve_locally(self, bind_address: str, cert_dir: str | os.PathLike[str]) -> None:
        """For the local control plane, which supplies both, whatever the flags say."""
        self._check_not_started()
        self._settings = attrs.evolve(
            self._settings.changed(bind_address=bind_address, cert_dir=cert_dir), service=None
        )

    def _new_certificate(self) -> "CertificateWatcher | OwnCertificate":
        settings, manager = self._settings, self._manager
        if settings.service is None:
            folder = settings.cert_dir or Path(tempfile.gettempdir(), CERTIFICATES)
            return CertificateWatcher(folder, settings.client_ca, self._metrics)
        if problem := settings.problem_of_an_own_certificate(
            has_admission=bool(self._registration.admission)
        ):
            raise ConfigError(problem)
        from reconcilekit.webhook.own_certificate import OwnCertificate  # It needs an extra.

        # The Manager's own clients write only while it leads.
        client = Client(manager.client._session.transport).with_options(
            dry_run=manager.client.dry_run, field_manager=manager.name
        )
        return OwnCertificate(
            client, settings.service, settings, self._registration, manager.clock, self._metrics
        )

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Listen for as long as the block lasts. The Manager calls this."""
        async with AsyncExitStack() as stack:
            if self._routes and not self._is_in_process:
                certificate, settings = self._new_certificate(), self._settings
                await certificate.start()
                self._certificate, context = certificate, certificate.context.for_the_listener
                self._bound = await listen(
                    stack, "webhooks", application(self._routes), settings.bind_address, context
                )
                await stack.enter_async_context(
                    in_background(lambda: certificate.run(settings.reload_interval))
                )
                stack.callback(setattr, self, "_listening", False)
                self._listening = True
            yield
