import asyncio
import base64
import json
import ssl
import subprocess
import time
from types import SimpleNamespace

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from reconcilekit.client import Config, ConnectError, HttpTransport
from tests.client import connecting
from tests.client.connecting import GET, SECRET, b64, everything_in, get_once

mock = connecting.mock


def id_token(name, lifetime):
    claims = json.dumps({"sub": name, "exp": int(time.time()) + lifetime}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


@pytest.fixture
async def issuer(mock):
    """Like Dex, it takes each refresh token once."""
    state = SimpleNamespace(refresh_token=f"{SECRET}-0", issued=[], wants_header=True)

    async def answer(request):
        if request.path == "/realm/.well-known/openid-configuration":
            return web.json_response({"token_endpoint": str(request.url.with_path("/token"))})
        form = await request.post()
        in_header = request.headers.get("Authorization") == f"Basic {b64(b'kube:a%2Bb')}"
        if not (in_header if state.wants_header else form.get("client_secret") == "a+b"):
            return web.json_response({"error": "invalid_client"}, status=401)
        if form["refresh_token"] != state.refresh_token:
            return web.json_response({"error": "invalid_grant", "error_description": SECRET}, status=400)
        state.issued.append(id_token(f"n{len(state.issued)}", 3600))
        state.refresh_token = f"{SECRET}-{len(state.issued)}"
        tokens = {"access_token": "a", "id_token": state.issued[-1], "refresh_token": state.refresh_token}
        return web.json_response(tokens)

    def log_in(**changes):
        config = {
            "idp-issuer-url": f"https://127.0.0.1:{server.port}/realm/",
            "idp-certificate-authority-data": b64(mock.authority.certificate),
            "client-id": "kube",
            "client-secret": "a+b",
            "id-token": id_token("old", -60),
            "refresh-token": state.refresh_token,
        } | {name.replace("_", "-"): value for name, value in changes.items()}
        return mock.write_kubeconfig(user={"auth-provider": {"name": "oidc", "config": config}})

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*mock.authority.issue_server().write(mock.folder, "issuer"))
    server = RawTestServer(answer)
    await server.start_server(ssl=tls)
    state.log_in = log_in
    yield state
    await server.close()


async def test_a_valid_id_token_is_used_as_it_is(mock, issuer):
    file = issuer.log_in(id_token=(token := id_token("me", 3600)))
    before = file.read_bytes()
    await get_once(Config(kubeconfig=file))
    assert (mock.requests[0].token, issuer.issued, file.read_bytes()) == (token, [], before)


@pytest.mark.parametrize("wants_header", [True, False])
async def test_an_expired_token_is_renewed_and_only_the_tokens_change_in_the_file(mock, issuer, wants_header):
    issuer.wants_header = wants_header
    file = issuer.log_in()
    file.write_text("# mine\n" + file.read_text())
    file.chmod(0o600)
    expected = yaml.safe_load(file.read_text())
    await get_once(Config(kubeconfig=file))
    assert [mock.requests[0].token] == issuer.issued
    tokens = {"id-token": issuer.issued[0], "refresh-token": issuer.refresh_token}
    expected["users"][0]["user"]["auth-provider"]["config"] |= tokens
    assert yaml.safe_load(file.read_text()) == expected
    assert (file.read_text()[:7], file.stat().st_mode & 0o777) == ("# mine\n", 0o600)


async def test_a_login_that_kubectl_renewed_meanwhile_is_used(mock, issuer, control_plane):
    file = issuer.log_in()
    async with HttpTransport(Config(kubeconfig=file)) as transport:
        command = [control_plane.kubectl, "--kubeconfig", file, "get", "--raw", "/version"]
        await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
        await transport.request(GET)
    assert len(issuer.issued) == 1
    assert {seen.token for seen in mock.requests} == {*issuer.issued}


async def test_a_refresh_token_that_cannot_be_saved_is_warned_of(mock, issuer, caplog):
    file = issuer.log_in()
    file.with_suffix(".lock").touch()
    await get_once(Config(kubeconfig=file))
    assert "could not be saved" in caplog.text
    assert file.with_suffix(".lock").exists()


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"refresh_token": f"{SECRET}-spent"}, "the issuer answered invalid_"),
        ({"refresh_token": None, "id_token": SECRET}, "no valid id-token and no refresh-token"),
        ({"idp_certificate_authority_data": None}, "could not be asked .*Certificate"),
    ],
)
async def test_a_login_that_cannot_be_renewed_says_why_and_shows_no_token(mock, issuer, changes, complaint):
    with pytest.raises(ConnectError, match=complaint) as caught:
        await get_once(Config(kubeconfig=issuer.log_in(**changes)))
    assert SECRET not in everything_in(caught.value)
    assert mock.requests == []
