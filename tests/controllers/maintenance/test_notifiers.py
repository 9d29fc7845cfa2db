"""The notifiers, against Slack and mail servers on loopback."""

import asyncio
import email
import email.policy
import socket
import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from aiohttp import web
from aiosmtpd.smtp import SMTP, AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.controllers.maintenance import PluginError, Registry
from tests.controllers.maintenance.awkward_node import P
from tests.controllers.maintenance.world import MONDAY, node, parameters, sender, serving


async def test_a_webhook_gets_json_in_which_only_the_template_is_markup():
    received = []

    async def hook(request):
        received.append((request.method, request.path, request.content_type, await request.json()))
        return web.Response(text="ok")

    async with serving(hook) as url:
        message = '<!here> {{ index .Node.Annotations "note" }}'
        await sender("slack", hook=f"{url}/services/T/B/x", channel="#ops", message=message).notify(P)
    text = "<!here> &lt;!channel&gt; &amp; co\r\nBcc: x@example.com\r\n.\r\n"
    assert received == [("POST", "/services/T/B/x", "application/json", {"text": text, "channel": "#ops"})]


async def test_a_failing_webhook_is_an_error_that_does_not_show_its_address():
    async def hook(request):
        return web.Response(
            status=404, text="no_service" if "known" in request.path else f"no {request.path}"
        )

    async def complaint(address):
        with pytest.raises(PluginError) as caught:
            await sender("slack", hook=address, channel="c", message="m").notify(P)
        assert "hunter2" not in str(caught.value)
        return str(caught.value)

    async with serving(hook) as url:
        assert (await complaint(f"{url}/known/hunter2")).endswith("404): no_service")
        assert "404" in await complaint(f"{url}/hunter2")
    assert "not an http" in await complaint("hunter2")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        attempt = asyncio.ensure_future(complaint(f"http://127.0.0.1:{listener.getsockname()[1]}/hunter2"))
        (await asyncio.to_thread(listener.accept))[0].close()
        assert "cannot be reached" in await attempt


async def test_a_service_that_never_answers_is_given_up_after_thirty_seconds(virtual):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        for plugin in (sender("slack", hook=f"http://{address}", channel="c", message="m"), mail(address)):
            with pytest.raises(PluginError, match="within 30 s"):
                await plugin.notify(P)


@pytest.mark.cluster("real")
async def test_messages_share_a_thread_until_its_lease_runs_out(cluster, namespace):
    posts, refused = [], set()

    async def slack(request):
        assert (request.path, request.headers["Authorization"]) == ("/api/chat.postMessage", "Bearer xoxb-1")
        assert request.content_type == "application/x-www-form-urlencoded"
        form = await request.post()
        if form["text"] in refused:
            return web.json_response({"ok": False, "error": "not_in_channel"})
        posts.append((form["channel"], form["text"], form.get("thread_ts")))
        return web.json_response({"ok": True, "channel": "C1", "ts": f"1700000000.00000{len(posts)}"})

    async with serving(slack) as url:
        lease = {"leaseName": "thread", "leaseNamespace": namespace, "period": "1h"}
        texts = {"title": "a <b> & 'c'", "message": "{{ .Node.Name }}"}
        thread = sender(
            "slackThread",
            Registry.default(slack_api_url=f"{url}/api/"),
            token="xoxb-1",
            channel="C1",
            **texts,
            **lease,
        )

        async def tell(name, minutes):
            await thread.notify(
                parameters(node(name), cluster.client, now=MONDAY + timedelta(minutes=minutes))
            )

        await tell("a", 0)
        await tell("b", 60)
        refused.add("c")
        with pytest.raises(PluginError, match="not_in_channel"):
            await tell("c", 61)
        await tell("d", 62)
    title, first, second = ("C1", "a &lt;b&gt; &amp; 'c'", None), "1700000000.000001", "1700000000.000004"
    assert posts == [title, ("C1", "a", first), ("C1", "b", first), title, ("C1", "d", second)]
    spec = (await cluster.client.get(Lease, "thread", namespace=namespace)).spec
    assert (spec.holder_identity, spec.renew_time, spec.lease_duration_seconds) == (
        second,
        MONDAY + timedelta(minutes=61),
        3600,
    )


class Mailbox:
    def __init__(self):
        self.received, self.logins, self.greylist = [], [], set()

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address.startswith("nobody"):
            return "550 no such user"
        if address in self.greylist:
            return "451 try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.received.append((envelope, session.ssl is not None))
        return "250 OK"

    def authenticate(self, server, session, envelope, mechanism, login):
        self.logins.append((mechanism, login.login, login.password))
        return AuthResult(success=login.password == b"right", handled=False)

    @asynccontextmanager
    async def serving(self, tls=None):
        def protocol():
            return SMTP(
                self,
                hostname="test",
                tls_context=tls,
                authenticator=self.authenticate,
                auth_require_tls=False,
            )

        async with await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0) as server:
            yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


def mail(address, **more):
    config = {"from": "Ops <ops@example.com>", "to": "a@example.com", "subject": "s", "message": "m"}
    return sender("mail", address=address, **config | more)


@pytest.fixture
def certificate(tmp_path):
    """A file with a self-signed certificate for 127.0.0.1, and a server's context that presents it."""
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    signed = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1)
        )
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path / "server.pem"
    path.write_bytes(
        signed.public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return path, context


async def test_a_mail_goes_to_everyone_and_the_nodes_text_stays_in_the_body():
    box, to = Mailbox(), ["a@example.com", "nobody@example.com", "B <b@example.com>"]
    async with box.serving() as address:
        message = '{{ index .Node.Annotations "note" }}é'
        await mail(address, to=to, subject="Größe {{ .State }}\nCc: c@example.com\n", message=message).notify(
            P
        )
        with pytest.raises(PluginError, match="every recipient, with code 550"):
            await mail(address, to="nobody@example.com").notify(P)
    [(envelope, _)] = box.received
    assert (envelope.mail_from, envelope.rcpt_tos) == ("ops@example.com", ["a@example.com", "b@example.com"])
    parsed = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert (parsed["From"], parsed["To"]) == ("Ops <ops@example.com>", ", ".join(to))
    assert (parsed["Subject"], parsed["Cc"], parsed["Bcc"]) == (
        "Größe {{ .State }} Cc: c@example.com",
        None,
        None,
    )
    assert parsed["Message-ID"].endswith("@example.com>")
    assert parsed.get_content().splitlines() == ["<!channel> & co", "Bcc: x@example.com", ".", "é"]


async def test_starttls_is_used_if_offered_and_must_verify(certificate, monkeypatch, caplog):
    box, login = Mailbox(), {"auth": True, "user": "me", "identity": "me"}
    monkeypatch.setattr("ipaddress.IPv4Address.is_loopback", False)
    async with box.serving(certificate[1]) as address:
        with pytest.raises(PluginError, match="was not sent"):
            await mail(address, password="right", **login).notify(P)
        assert "CERTIFICATE_VERIFY_FAILED" in caplog.text
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
        await mail(address, password="right", **login).notify(P)
        with pytest.raises(PluginError, match="refused the login with code 535"):
            await mail(address, password="wrong", **login).notify(P)
    assert box.logins == [("PLAIN", b"me", b"right"), ("PLAIN", b"me", b"wrong")]
    assert [encrypted for _, encrypted in box.received] == [True]


async def test_a_password_goes_unencrypted_only_to_loopback(monkeypatch):
    box = Mailbox()
    async with box.serving() as address:
        plugin = mail(address, auth=True, user="me", password="right")
        await plugin.notify(P)
        monkeypatch.setattr("ipaddress.IPv4Address.is_loopback", False)
        with pytest.raises(PluginError, match="no STARTTLS"):
            await plugin.notify(P)
    assert len(box.logins) == len(box.received) == 1


async def test_a_deferred_recipient_is_tried_again_and_the_others_get_one_mail():
    box = Mailbox()
    box.greylist.add("b@example.com")
    async with box.serving() as address:
        plugin = mail(address, to='"A, Dr" <a@example.com>, b@example.com')
        for _ in range(2):
            with pytest.raises(PluginError, match="deferred 1"):
                await plugin.notify(P)
        box.greylist.clear()
        await plugin.notify(P)
        await plugin.notify(P)
    a, b = "a@example.com", "b@example.com"
    assert [envelope.rcpt_tos for envelope, _ in box.received] == [[a], [b], [a, b]]


@pytest.mark.parametrize("asked", ["600", "Mon, 07 Jan 2030 00:10:00 GMT"])
@pytest.mark.parametrize("type_name", ["slack", "slackThread"])
async def test_slack_is_left_alone_for_as_long_as_it_asks(cluster, type_name, asked):
    posts = []

    async def slack(request):
        posts.append(seconds)
        return web.json_response({"ok": False}, status=429, headers={"Retry-After": asked})

    async with serving(slack) as url:
        thread = {"token": "t", "title": "t", "leaseName": "l", "leaseNamespace": "default", "period": "1h"}
        own = {"hook": url} if type_name == "slack" else thread
        plugin = sender(type_name, Registry.default(slack_api_url=url), channel="c", message="m", **own)
        for seconds in (0, 599, 600):
            with pytest.raises(PluginError):
                await plugin.notify(
                    parameters(client=cluster.client, now=MONDAY + timedelta(seconds=seconds))
                )
    assert posts == [0, 600]


async def test_the_environment_gives_a_proxy_but_no_password(monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password hunter2")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setattr("ipaddress.IPv4Address.is_loopback", False)
    received = []

    def server(name):
        async def answer(request):
            received.append((name, request.headers.get("Authorization")))
            return web.Response(text="ok")

        return serving(answer)

    async with server("hook") as url, server("proxy") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy)
        for exceptions in ("10.0.0.0/8", "127.0.0.1", "127.0.0.0/8"):
            monkeypatch.setenv("NO_PROXY", exceptions)
            await sender("slack", hook=f"{url}/hook", channel="c", message="m").notify(P)
    assert received == [("proxy", None), ("hook", None), ("hook", None)]


async def test_a_template_that_fails_says_why_in_public():
    with pytest.raises(PluginError, match="no field Nmae"):
        await sender("slack", hook="h", channel="c", message="{{ .Node.Nmae }}").notify(P)
