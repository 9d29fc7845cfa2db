"""A notifier that sends one message over SMTP."""

import asyncio
import base64
import email.policy
import re
from contextlib import suppress
from email.message import EmailMessage
from email.utils import format_datetime, getaddresses, make_msgid, parseaddr
from typing import Annotated

import aiosmtplib
import attrs

from reconcilekit import public_message
from reconcilekit.controllers.maintenance import web
from reconcilekit.controllers.maintenance.messages import Message
from reconcilekit.controllers.maintenance.plugin import Parameters, PluginError

# Not every server takes eight-bit text.
_POLICY = email.policy.SMTP.clone(cte_type="7bit")


def _server(text: str) -> tuple[str, int]:
    parts = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([^\s:/@]+)):([0-9]{1,5})", text)
    if not parts or not 0 < int(parts[3]) < 2**16:
        raise ValueError("must be a host and a port, such as smtp.example.com:587")
    return parts[1] or parts[2], int(parts[3])


def _one_line(text: str) -> str:
    """A line break in a header would start another header."""
    return " ".join(text.splitlines()).strip()


Header = Annotated[str, _one_line]


@attrs.frozen(kw_only=True)
class Mail:
    address: Annotated[tuple[str, int], _server]
    from_: Header
    to: tuple[Header, ...]
    subject: Header
    message: Annotated[Message, Message]
    auth: bool = False
    identity: str = ""
    user: str = ""
    password: str = attrs.field(default="", repr=False)
    _deferred: dict[tuple[str, str], tuple[str, list[str]]] = attrs.field(
        factory=dict, init=False, eq=False, repr=False
    )
    """By Node and profile: the state that a mail told of, and those who are still to get it."""

    async def notify(self, p: Parameters) -> None:
        mail = EmailMessage(_POLICY)
        mail["From"], mail["To"], mail["Subject"] = self.from_, ", ".join(self.to), self.subject
        mail["Date"] = format_datetime(p.clock.now())
        mail["Message-ID"] = make_msgid(domain=parseaddr(self.from_)[1].partition("@")[2] or "localhost")
        mail.set_content(self.message.render(p))
        key = p.node.metadata.name, p.profile
        state, waiting = self._deferred.get(key, ("", []))
        is_retry = state == p.state
        recipients = (
            waiting if is_retry else [one for text in self.to for _, one in getaddresses([text]) if one]
        )
        if not recipients:
            raise PluginError("the option `to` holds no mail address")
        try:
            async with asyncio.timeout(web.TIME_LIMIT):
                refused = await self._send(mail, recipients)
        except TimeoutError:
            raise PluginError(f"the mail server did not answer within {web.TIME_LIMIT} s") from None
        except (aiosmtplib.SMTPException, OSError) as error:
            p.log.warning("the mail was not sent", error=str(error))
            raise PluginError(f"the mail was not sent: {public_message(error)}") from None
        if refused:
            p.log.warning("the mail server refused recipients", codes=refused)
        if refused.keys() >= set(recipients) and not is_retry:
            raise PluginError(f"the mail server refused every recipient, with code {max(refused.values())}")
        if deferred := [recipient for recipient, code in refused.items() if code < 500]:
            self._deferred[key] = p.state, deferred
            raise PluginError(
                f"the mail server deferred {len(deferred)} recipient(s), who will be tried again"
            )
        self._deferred.pop(key, None)

    async def _send(self, mail: EmailMessage, recipients: list[str]) -> dict[str, int]:
        """The server's code for each recipient whom it refused."""
        host, port = self.address
        # By default it upgrades to verified TLS if the server offers that.
        smtp = aiosmtplib.SMTP(hostname=host, port=port, local_hostname="localhost")
        try:
            await smtp.connect()
            if self.auth:
                await self._log_in(smtp, host)
            refused, _ = await smtp.sendmail(parseaddr(self.from_)[1], recipients, mail.as_bytes())
            with suppress(aiosmtplib.SMTPException):
                await smtp.quit()
            return {recipient: reply.code for recipient, reply in refused.items()}
        except aiosmtplib.SMTPRecipientsRefused as error:
            return {one.recipient: one.code for one in error.recipients}
        finally:
            smtp.close()

    async def _log_in(self, smtp: aiosmtplib.SMTP, host: str) -> None:
        if smtp.get_transport_info("ssl_object") is None and not web.is_loopback(host):
            raise PluginError("the mail server offers no STARTTLS, and the password is not sent without it")
        if smtp.is_ehlo_or_helo_needed:
            await smtp.ehlo()
        # The library's own PLAIN has no place for the identity.
        credentials = base64.b64encode("\0".join([self.identity, self.user, self.password]).encode())
        reply = await smtp.execute_command(b"AUTH", b"PLAIN", credentials)
        if reply.code != aiosmtplib.SMTPStatus.auth_successful:
            raise PluginError(f"the mail server refused the login with code {reply.code}")
