"""Slack messages: through an incoming webhook, or in one thread for many Nodes through the Web API."""

import html
from datetime import timedelta
from typing import Annotated, Self

import attrs
import msgspec

from reconcilekit import ObjectKey
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.controllers.maintenance import web
from reconcilekit.controllers.maintenance.messages import Message
from reconcilekit.controllers.maintenance.options import Options
from reconcilekit.controllers.maintenance.plugin import Parameters, PluginError
from reconcilekit.controllers.maintenance.plugins.leases import hold, new_lease, time_left

API_URL = "https://slack.com/api/"


@attrs.frozen
class SlackWebhook:
    hook: str = attrs.field(repr=False)
    channel: str
    message: Annotated[Message, Message]
    _slack: web.Service = attrs.field(
        factory=lambda: web.Service("Slack's webhook"), init=False, eq=False, repr=False
    )

    async def notify(self, p: Parameters) -> None:
        body = {"text": self.message.render(p, escape_data=True), "channel": self.channel}
        reply = await self._slack.call(p.clock, "POST", self.hook, json=body)
        if reply.body != b"ok":
            # Slack explains itself in one word. A longer body is somebody else's page, and may repeat the URL.
            word = reply.body[:80].decode(errors="replace")
            why = f": {word}" if word.isidentifier() else ""
            raise PluginError(f"Slack's webhook did not take the message (HTTP status {reply.status}){why}")


class _Posted(msgspec.Struct):
    ok: bool
    ts: str = ""
    error: str = ""


@attrs.frozen
class _ThreadSettings:
    token: str = attrs.field(repr=False)
    channel: str
    title: Annotated[Message, Message]
    message: Annotated[Message, Message]
    lease_name: str
    lease_namespace: str
    period: timedelta


@attrs.frozen
class SlackThread:
    """The Lease names the open thread, and says how long it stays open."""

    settings: _ThreadSettings
    api_url: str
    _slack: web.Service = attrs.field(factory=lambda: web.Service("Slack"), init=False, eq=False, repr=False)

    @classmethod
    def from_options(cls, options: Options, *, api_url: str) -> Self:
        return cls(options.decode(_ThreadSettings), api_url)

    async def notify(self, p: Parameters) -> None:
        settings = self.settings
        text = settings.message.render(p)
        key = ObjectKey(namespace=settings.lease_namespace, name=settings.lease_name)
        lease = await p.api_reader.find(Lease, key) or new_lease(key)
        thread = lease.spec.holder_identity
        if not thread or time_left(lease, p.clock.now()) is None:
            thread = await self._post(p, settings.title.render(p))
            # Before the message, so that a failure of that does not open a second thread.
            await hold(p.client, lease, holder=thread, since=p.clock.now(), duration=settings.period)
        await self._post(p, text, thread_ts=thread)

    async def _post(self, p: Parameters, text: str, **fields: str) -> str:
        reply = await self._slack.call(
            p.clock,
            "POST",
            f"{self.api_url.rstrip('/')}/chat.postMessage",
            headers={"Authorization": f"Bearer {self.settings.token.strip()}"},
            data={"channel": self.settings.channel, "text": html.escape(text, quote=False), **fields},
        )
        posted = reply.json(_Posted)
        if not posted.ok:
            raise PluginError(f"Slack did not take the message: {posted.error[:200]}")
        return posted.ts
