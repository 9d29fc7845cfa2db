"""Holds an operator to the permissions that `reconcilekit manifests` writes for it, as RBAC would."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from itertools import product

import msgspec

from reconcilekit.client.errors import ForbiddenError
from reconcilekit.client.transport import ApiRequest, ApiResponse, ApiStream, Transport
from reconcilekit.model import Json
from reconcilekit.runtime import Permission
from reconcilekit.testing.calls import Call, call_of
from reconcilekit.testing.memory.refusals import as_reply, refused_stream

_RBAC = "rbac.authorization.k8s.io"


class AuthorizingTransport:
    """`server` is asked, past any recording, what exists. `on_refusal` hears of each request that is refused."""

    def __init__(self, inner: Transport, server: Transport, on_refusal: Callable[[Exception], None]) -> None:
        self.granted: Sequence[Permission] = ()
        self._inner, self._server, self._on_refusal = inner, server, on_refusal

    @property
    def host(self) -> str:
        return self._inner.host

    async def request(self, request: ApiRequest, /) -> ApiResponse:
        return await self._refusal(request) or await self._inner.request(request)

    @asynccontextmanager
    async def stream(self, request: ApiRequest, /) -> AsyncIterator[ApiStream]:
        if refusal := await self._refusal(request):
            yield refused_stream(refusal)
            return
        async with self._inner.stream(request) as stream:
            yield stream

    async def _refusal(self, request: ApiRequest) -> ApiResponse | None:
        call = call_of(request)
        if call is None or call.resource.startswith("selfsubject"):
            return None
        if (lacking := await self._lacking(call, request)) is None:
            return None
        plural, _, subresource = lacking.resource.partition("/")
        words = [repr(f"{plural}.{lacking.group}".rstrip(".")), repr(lacking.verb)]
        words += [f"subresource={subresource!r}"] if subresource else []
        if any(one[1:4] == lacking[1:4] for one in self.granted):
            words.append(f"namespace={lacking.namespace!r}")
        error = ForbiddenError(
            f"the operator's RBAC does not allow it to {call}; add manager.permit({', '.join(words)})"
        )
        self._on_refusal(error)
        return as_reply(error)

    async def _lacking(self, call: Call, request: ApiRequest) -> Permission | None:
        plural, _, group = call.resource.partition(".")
        # RBAC takes a request for one Namespace to be inside it.
        namespace = (
            call.key.name if call.resource == "namespaces" and call.verb != "create" else call.key.namespace
        )
        resource = f"{plural}/{call.subresource}".rstrip("/")
        needed = Permission(namespace, group, resource, "patch" if call.verb == "apply" else call.verb)
        if not self._allows(needed):
            return needed
        if call.verb == "apply" and not call.subresource:
            creating = needed._replace(verb="create")
            if not self._allows(creating) and await self._read(request.path) is None:
                return creating
        if group == _RBAC and call.verb in ("create", "update", "patch", "apply"):
            return await self._escalation(needed, msgspec.json.decode(request.body or b"{}"))
        return None

    async def _escalation(self, write: Permission, sent: object) -> Permission | None:
        """Nobody may grant what they do not hold, unless they may `escalate` or `bind` roles."""
        role = sent if isinstance(sent, dict) else {}
        waiver = write._replace(verb="escalate")
        if reference := role.get("roleRef"):
            waiver = write._replace(resource=f"{reference.get('kind', '').lower()}s", verb="bind")
            scope = f"/namespaces/{write.namespace}" if waiver.resource == "roles" else ""
            found = await self._read(f"/apis/{_RBAC}/v1{scope}/{waiver.resource}/{reference.get('name')}")
            if found is None:
                return None if self._allows(waiver) else waiver
            role = found
        lacking = (one for one in _granted_by(role, write.namespace) if not self._allows(one))
        return None if self._allows(waiver) else next(lacking, None)

    def _allows(self, needed: Permission) -> bool:
        subresource = needed.resource.partition("/")[2]
        return any(
            one.namespace in ("", needed.namespace)
            and one.group in ("*", needed.group)
            and one.resource in ("*", needed.resource, f"*/{subresource}")
            and one.verb in ("*", needed.verb)
            for one in self.granted
        )

    async def _read(self, path: str) -> Json | None:
        reply = await self._server.request(ApiRequest(method="GET", path=path))
        return dict(msgspec.json.decode(reply.body)) if reply.status == 200 else None


def _granted_by(role: Json, namespace: str) -> Iterator[Permission]:
    for rule in role.get("rules") or ():
        for parts in product(*(rule.get(name) or () for name in ("apiGroups", "resources", "verbs"))):
            yield Permission(namespace, *parts)
