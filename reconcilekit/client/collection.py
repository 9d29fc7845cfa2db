"""Lists and watches of one kind, as undecoded JSON, so that the cache pays only for what it keeps."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any, TypeAlias

import attrs
import msgspec

from reconcilekit.client.discovery import ApiResource
from reconcilekit.client.errors import GoneError, error_from_status
from reconcilekit.client.nesting import decode, tolerating_depth
from reconcilekit.client.session import Session
from reconcilekit.client.transport import ApiRequest
from reconcilekit.model import FieldSelector, Selector

_PAGE_SIZE = 500

Parts: TypeAlias = dict[str, msgspec.Raw]
"""An object with its top-level fields told apart, and not decoded."""


def decoded(parts: Parts) -> dict[str, Any]:
    return {name: decode(part) for name, part in parts.items()}


def parts_of(wire: dict[str, Any]) -> Parts:
    return {name: msgspec.Raw(msgspec.json.encode(part)) for name, part in wire.items()}


def accept_header(*, metadata_only: bool, of_list: bool = False) -> dict[str, str]:
    if not metadata_only:
        return {"accept": "application/json"}
    form = "PartialObjectMetadataList" if of_list else "PartialObjectMetadata"
    # An aggregated server may not know the short form.
    return {"accept": f"application/json;as={form};g=meta.k8s.io;v=v1,application/json"}


class _ListMeta(msgspec.Struct):
    version: str = msgspec.field(name="resourceVersion", default="")
    token: str = msgspec.field(name="continue", default="")


class Page(msgspec.Struct):
    """One reply to a list. If `restarts`, the pages before it are void."""

    metadata: _ListMeta
    items: list[Parts] | None = None
    restarts: bool = False


class RawEvent(msgspec.Struct, gc=False):
    type: str
    object: Parts


_decode_page = tolerating_depth(msgspec.json.Decoder(Page).decode)
_decode_event = tolerating_depth(msgspec.json.Decoder(RawEvent).decode)


@attrs.frozen(kw_only=True)
class Collection:
    """The objects of a kind in one namespace, or in all, that match the selectors."""

    session: Session
    resource: ApiResource
    namespace: str = ""
    labels: Selector = attrs.field(factory=Selector)
    fields: FieldSelector = attrs.field(factory=FieldSelector)
    metadata_only: bool = False

    def selects(self, wire: dict[str, Any]) -> bool:
        return self.labels.matches(wire["metadata"].get("labels") or {}) and self.fields.matches(wire)

    def selector_query(self) -> dict[str, str]:
        selectors = {"labelSelector": self.labels, "fieldSelector": self.fields}
        return {name: str(selector) for name, selector in selectors.items() if selector}

    def _request(self, query: dict[str, str], *, of_list: bool) -> ApiRequest:
        return ApiRequest(
            method="GET",
            path=self.resource._path(self.namespace),
            query=self.selector_query() | query,
            headers=accept_header(metadata_only=self.metadata_only, of_list=of_list),
        )

    async def page(self, **query: str) -> Page:
        return _decode_page(await self.session.request(self._request(query, of_list=True)))

    async def current_version(self) -> str:
        """The resourceVersion that the server has reached."""
        return (await self.page(limit="1")).metadata.version

    async def pages(self, *, limit: int | None = None) -> AsyncIterator[Page]:
        """The current state. With no resourceVersion the server answers consistently, and really pages."""
        size = str(min(limit or _PAGE_SIZE, _PAGE_SIZE))
        page, count = await self.page(limit=size), 0
        while True:
            yield page
            token, count = page.metadata.token, count + len(page.items or ())
            page.items = None  # They keep the whole reply alive, which must go before the next one comes.
            if not token or (limit and count >= limit):
                return
            try:
                page = await self.page(**{"limit": size, "continue": token})
            except GoneError:
                # Paging was too slow for the server's history, and would be again.
                page = await self.page()
                page.restarts = True

    @asynccontextmanager
    async def watch(
        self, version: str, *, seconds: int | None = None
    ) -> AsyncIterator[AsyncIterator[RawEvent]]:
        """The changes after `version`, bookmarks included. An ERROR event is raised."""
        query = {"watch": "true", "resourceVersion": version, "allowWatchBookmarks": "true"}
        if seconds:
            query["timeoutSeconds"] = str(seconds)
        async with (
            self.session.stream(self._request(query, of_list=False)) as chunks,
            aclosing(_events(chunks)) as events,
        ):
            yield events


async def _events(chunks: AsyncIterator[bytes]) -> AsyncGenerator[RawEvent]:
    """Each byte is scanned and joined once, however long its line. An unfinished last line is dropped."""
    unfinished: list[bytes] = []
    async for chunk in chunks:
        *lines, rest = chunk.split(b"\n")
        for line in lines:
            if unfinished:
                line, unfinished = b"".join([*unfinished, line]), []
            if not line or line.isspace():
                continue
            event = _decode_event(line)
            if event.type == "ERROR":
                raise error_from_status(decoded(event.object))
            yield event
        if rest:
            unfinished.append(rest)
