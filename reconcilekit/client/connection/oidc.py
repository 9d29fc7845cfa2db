"""A kubeconfig's `oidc` auth provider: its ID token, renewed with the refresh token when it expires."""

import asyncio
import base64
import json
import math
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import aiohttp
from yarl import URL

from reconcilekit.client.connection.endpoint import Issued, Material, parse_url
from reconcilekit.client.connection.kubeconfig_file import Kubeconfig
from reconcilekit.client.connection.proxy import choose_proxy
from reconcilekit.client.connection.secrecy import Confidential
from reconcilekit.client.connection.tls import Pems, make_context
from reconcilekit.client.errors import ConfigError, ConnectError
from reconcilekit.clock import SystemClock
from reconcilekit.kube_yaml import read_file
from reconcilekit.logs import get_logger

_log = get_logger(__name__)

_HEAD_START = 10.0
_TIMEOUT = 30.0
_ERROR_CODE = re.compile("(in|un)[a-z_]{1,30}")


class OidcProvider(Confidential):
    """Shares its login with kubectl, through the `user` of that name in `file`."""

    def __init__(
        self, config: Mapping[str, str], *, authority: Material, origin: str, user: str, file: Path | None
    ) -> None:
        for key in ("idp-issuer-url", "client-id"):
            if not config.get(key):
                raise ConfigError(f"{origin}: the oidc auth-provider has no {key}; add it to its config")
        self._config, self._authority = dict(config), authority
        self._origin, self._user, self._file = origin, user, file
        self._issuer = parse_url(
            config["idp-issuer-url"], what=f"{origin}: the issuer", default_scheme="https"
        )
        self._in_file = _tokens_in(config)

    async def run(self) -> Issued:
        await asyncio.to_thread(self._follow_the_file)
        if _lifetime(self._config.get("id-token", "")) <= 0:
            await self._refresh()
        token = self._config["id-token"]
        # A clock that is off must not make every request a refresh.
        return Issued(lifetime=max(_lifetime(token), _HEAD_START), authorization=f"Bearer {token}")

    def _follow_the_file(self) -> None:
        """kubectl may have renewed the login, which spends the refresh token that we know."""
        if self._file:
            with suppress(OSError, ConfigError, KeyError):
                now = Kubeconfig()
                now.add(read_file(self._file), file=self._file)
                provider = now.users[self._user].value.auth_provider
                config = provider.config if provider else {}
                is_same_issuer = config["idp-issuer-url"] == self._config["idp-issuer-url"]
                if is_same_issuer and _tokens_in(config) != self._in_file:
                    self._in_file = _tokens_in(config)
                    self._config |= self._in_file

    async def _refresh(self) -> None:
        if not self._config.get("refresh-token"):
            raise self._failure("it has no valid id-token and no refresh-token")
        try:
            reply = await self._ask_the_issuer()
        except ConfigError as error:
            raise ConnectError(str(error)) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # Its message may quote the request.
            failure = self._failure(
                f"the issuer {self._issuer.host} could not be asked ({type(error).__name__})"
            )
        else:
            await self._accept(reply)
            return
        raise failure

    async def _accept(self, reply: Mapping[str, Any]) -> None:
        fresh = {name: str(reply.get(name.replace("-", "_")) or "") for name in self._in_file}
        is_rotated = fresh["refresh-token"] not in ("", self._config["refresh-token"])
        self._config |= {name: token for name, token in fresh.items() if token}
        if is_rotated:
            await asyncio.to_thread(self._save)
        if not fresh["id-token"] or not fresh["id-token"].isprintable():
            code = _ERROR_CODE.fullmatch(str(reply.get("error")))
            raise self._failure(f"the issuer answered {code[0]}" if code else "the issuer gave no id_token")

    async def _ask_the_issuer(self) -> dict[str, Any]:
        authority = self._authority
        pems = Pems(authority=authority.read_bytes() if isinstance(authority, Path) else authority)
        tls = await asyncio.to_thread(make_context, pems, insecure=False, origin=self._origin)

        async def call(method: str, url: URL, **options: Any) -> dict[str, Any]:
            proxy, connector = choose_proxy(url, origin=self._origin), None
            if proxy and proxy.scheme.startswith("socks"):
                from reconcilekit.client.connection.socks import SocksConnector

                connector, proxy = SocksConnector(proxy=proxy), None
            async with (
                aiohttp.ClientSession(
                    connector=connector, timeout=aiohttp.ClientTimeout(_TIMEOUT)
                ) as session,
                session.request(method, url, ssl=tls, proxy=proxy, **options) as response,
            ):
                body = await response.read()
            with suppress(ValueError):
                if isinstance(document := json.loads(body), dict):
                    return document
            return {}

        discovered = await call(
            "GET", URL(f"{str(self._issuer).rstrip('/')}/.well-known/openid-configuration")
        )
        endpoint = URL(str(discovered.get("token_endpoint", "")))
        if endpoint.scheme not in ("https", self._issuer.scheme):
            raise self._failure(f"the issuer {self._issuer.host} names no secure token_endpoint")
        form = {"grant_type": "refresh_token", "refresh_token": self._config["refresh-token"]}
        client = {"client_id": self._config["client-id"]}
        # Issuers differ in where they want the client's secret, so the header is tried first and then the form.
        if secret := self._config.get("client-secret"):
            client["client_secret"] = secret
            basic = base64.b64encode(":".join(map(quote_plus, client.values())).encode()).decode()
            headers = {"Authorization": f"Basic {basic}"}
            reply = await call("POST", endpoint, data=form, headers=headers, allow_redirects=False)
            if "access_token" in reply or "id_token" in reply:
                return reply
        return await call("POST", endpoint, data=form | client, allow_redirects=False)

    def _save(self) -> None:
        """The refresh token in the file is spent, so without this kubectl and the next start could not log in."""
        if self._file and _replace_tokens(self._file, self._in_file, _tokens_in(self._config)):
            self._in_file = _tokens_in(self._config)
        else:
            _log.warning(
                "a new refresh token could not be saved; log in again after this run", user=self._origin
            )

    def _failure(self, problem: str) -> ConnectError:
        return ConnectError(f"the OIDC login of {self._origin} cannot be renewed: {problem}; log in again")


def _tokens_in(config: Mapping[str, str]) -> dict[str, str]:
    return {name: config.get(name, "") for name in ("id-token", "refresh-token")}


def _lifetime(token: str) -> float:
    """The seconds for which it may still be used. Its signature is the API server's to check."""
    with suppress(ValueError, LookupError, TypeError):
        expiry = float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
        if token.isprintable():
            return expiry - SystemClock().now().timestamp() - _HEAD_START
    return -math.inf


def _replace_tokens(file: Path, old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    """Change nothing else in the file, under the lock that kubectl takes. Says whether it worked."""
    lock, file = Path(f"{file}.lock"), file.resolve()
    with suppress(OSError, UnicodeError):
        lock.touch(mode=0, exist_ok=False)
        try:
            text = file.read_bytes().decode()
            for name in old:
                entry = re.compile(rf"""({name}["']?\s*:\s*)(["']?){re.escape(old[name])}\2(?![^\s,}}])""")
                replacement = r"\g<1>" + json.dumps(new[name]).replace("\\", r"\\")
                text = entry.sub(replacement, text) if old[name] else text
            if json.dumps(new["refresh-token"]) in text and os.access(file, os.W_OK):
                with tempfile.TemporaryDirectory(dir=file.parent) as folder:
                    (draft := Path(folder, "kubeconfig")).write_bytes(text.encode())
                    shutil.copymode(file, draft)
                    draft.replace(file)
                return True
        finally:
            lock.unlink()
    return False
