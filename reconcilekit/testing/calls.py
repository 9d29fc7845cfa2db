"""Requests as a test wants to read them: a verb, a resource and a key."""

import attrs
import msgspec

from reconcilekit.client.transport import ApiRequest
from reconcilekit.model import ObjectKey
from reconcilekit.testing.routes import parse_route

_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_COLLECTION_VERBS = {"get": "list", "delete": "deletecollection"}


@attrs.frozen(kw_only=True)
class Call:
    """One request of an operator.

    `verb` is one of RBAC's, or `apply`. `resource` is the plural with its group, as in `deployments.apps`.
    `status` is the HTTP status, or None while there is no reply.
    """

    verb: str
    resource: str
    key: ObjectKey
    subresource: str = ""
    status: int | None = None

    @property
    def is_write(self) -> bool:
        """Whether the request tried to change something."""
        return self.verb not in ("get", "list", "watch")

    def __str__(self) -> str:
        resource = self.resource.partition(".")[0] + (f"/{self.subresource}" if self.subresource else "")
        refusal = f" -> {self.status}" if self.status and self.status >= 300 else ""
        return f"{self.verb} {resource} {self.key}".rstrip() + refusal


class _Names(msgspec.Struct, rename="camel"):
    name: str | None = None
    generate_name: str | None = None


class _Named(msgspec.Struct):
    metadata: _Names = msgspec.field(default_factory=_Names)


def call_of(request: ApiRequest) -> Call | None:
    """What a request asks for, or None if it is for discovery."""
    route = parse_route(request.path)
    if route is None or not route.plural:
        return None
    verb, name = _VERBS.get(request.method, request.method), route.name
    if "watch" in request.query:
        verb = "watch"
    elif "apply-patch" in request.headers.get("content-type", ""):
        verb = "apply"
    elif not name:
        verb = _COLLECTION_VERBS.get(verb, verb)
        name = name_in(request.body) if verb == "create" else ""
    key = ObjectKey(namespace=route.namespace, name=name)
    return Call(verb=verb, resource=route.resource, key=key, subresource=route.subresource)


def name_in(body: bytes | None) -> str:
    try:
        names = msgspec.json.decode(body or b"", type=_Named).metadata
    except msgspec.DecodeError:
        return ""
    return names.name or f"{names.generate_name or ''}*"
