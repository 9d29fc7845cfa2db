"""Asks the server where a kind lives. Each group version is read by itself, so a broken one harms no other."""

import asyncio
import functools
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import quote

import attrs
import msgspec

from reconcilekit.client.errors import ApiError, KindNotServedError, NotFoundError, TransportError
from reconcilekit.client.transport import ApiRequest
from reconcilekit.model import GroupVersionKind

_PLAIN_NAME = re.compile(r"[a-z0-9][-a-z0-9.]*")


@attrs.frozen(kw_only=True)
class ApiResource:
    """How the server serves a kind."""

    gvk: GroupVersionKind
    plural: str
    namespaced: bool
    subresources: frozenset[str]

    @functools.cached_property
    def _ends(self) -> tuple[str, str]:
        return _root_of(self.gvk), _segment(self.plural)

    def _path(self, namespace: str = "", *steps: str) -> str:
        root, plural = self._ends
        scope = ("namespaces", _segment(namespace)) if namespace and self.namespaced else ()
        return "/".join((root, *scope, plural, *map(_segment, steps)))


def _segment(name: str) -> str:
    if _PLAIN_NAME.fullmatch(name):
        return name
    if name in ("", ".", "..") or "/" in name or "%" in name:
        raise ValueError(f"{name!r} cannot be a name: it must not be empty, '.' or '..', or hold '/' or '%'")
    return quote(name, safe=":")


def _root_of(gvk: GroupVersionKind) -> str:
    return (f"/apis/{_segment(gvk.group)}/" if gvk.group else "/api/") + _segment(gvk.version)


class _Listed(msgspec.Struct):
    name: str
    kind: str
    namespaced: bool


class _Listing(msgspec.Struct):
    resources: list[_Listed] | None = None


class Discovery:
    """Remembers what it has found, and never what it has not: a CRD may be installed at any time."""

    def __init__(self, request: Callable[[ApiRequest], Awaitable[bytes]]) -> None:
        self._request = request
        self._known: dict[GroupVersionKind, ApiResource] = {}
        self._reading: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def resource(self, gvk: GroupVersionKind) -> ApiResource:
        if known := self._known.get(gvk):
            return known
        async with self._reading[gvk.api_version]:
            if gvk not in self._known:
                await self._read(gvk)
        if gvk not in self._known:
            raise KindNotServedError(
                f"the API server does not serve {gvk}; install its CustomResourceDefinition, "
                "or check the kind's group, version and spelling"
            )
        return self._known[gvk]

    def known(self, gvk: GroupVersionKind) -> ApiResource | None:
        return self._known.get(gvk)

    async def refresh(self, gvk: GroupVersionKind) -> None:
        """Look again now: the kind's CRD may have been edited or removed. If that fails, nothing is forgotten."""
        with suppress(ApiError, TransportError):
            async with self._reading[gvk.api_version]:
                await self._read(gvk)

    async def _read(self, wanted: GroupVersionKind) -> None:
        try:
            body = await self._request(ApiRequest(method="GET", path=_root_of(wanted)))
        except NotFoundError:
            body = b"{}"
        self._known.pop(wanted, None)
        listed = msgspec.json.decode(body, type=_Listing).resources or []
        for item in listed:
            if "/" not in item.name:
                # Callers come with this very instance, which a dict finds without comparing fields.
                gvk = wanted if item.kind == wanted.kind else attrs.evolve(wanted, kind=item.kind)
                below = (sub.name.partition("/")[2] for sub in listed if sub.name.startswith(f"{item.name}/"))
                self._known[gvk] = ApiResource(
                    gvk=gvk, plural=item.name, namespaced=item.namespaced, subresources=frozenset(below)
                )
