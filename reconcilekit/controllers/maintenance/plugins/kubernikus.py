"""A check that the cluster has all the Nodes that its Kubernikus node pools ask for."""

import asyncio
import configparser
import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self
from urllib.parse import quote

import attrs
import msgspec

from reconcilekit import Clock
from reconcilekit.api.core.v1 import Secret
from reconcilekit.controllers.maintenance import web
from reconcilekit.controllers.maintenance.options import Options
from reconcilekit.controllers.maintenance.plugin import CheckResult, Parameters, PluginError

URL = "https://kubernikus.{region}.cloud.sap/api/v1/clusters/{cluster}"
_FILE = "cloudprovider.conf"
_KEYS = ("auth-url", "username", "password", "domain-name", "tenant-id", "region")
_VALUE = re.compile(r"""(["'])(?P<quoted>.*?)\1\s*([;#].*)?|(?P<bare>.*?)((^|\s+)[;#].*)?""", re.DOTALL)
_PAUSE_AFTER_A_REFUSAL = timedelta(minutes=15)


class _Pool(msgspec.Struct):
    size: int = 0


class _Spec(msgspec.Struct, rename="camel"):
    node_pools: list[_Pool] | None = None


class _Cluster(msgspec.Struct):
    spec: _Spec


@attrs.frozen
class _SecretName:
    name: str = ""
    namespace: str = ""


@attrs.frozen
class _Settings:
    cluster: str
    cloud_provider_secret: _SecretName = attrs.field(factory=_SecretName)


class _Login:
    """Keeps one Keystone token. A refused password is not tried again soon, which would lock the account."""

    def __init__(self) -> None:
        self.token: str | None = None
        self._account: dict[str, str] = {}
        self._refused_at: datetime | None = None
        self._keystone = web.Service("Keystone")

    async def token_for(self, account: dict[str, str], clock: Clock) -> str:
        if account != self._account:
            self._account, self.token, self._refused_at = account, None, None
        if self.token:
            return self.token
        if not self._refused_at or clock.now() - self._refused_at >= _PAUSE_AFTER_A_REFUSAL:
            url = account["auth-url"].rstrip("/").removesuffix("/v3") + "/v3/auth/tokens"
            reply = await self._keystone.call(
                clock, "POST", url, json={"auth": _auth(account)}, headers={"Accept": "application/json"}
            )
            if reply.status != 401:
                self.token = reply.successful().headers.get("X-Subject-Token")
                if not self.token:
                    raise PluginError("Keystone answered without a token")
                return self.token
            self._refused_at = clock.now()
        raise PluginError(f"Keystone refused the login of {_FILE} with HTTP status 401")


@attrs.frozen
class KubernikusCount:
    settings: _Settings
    url: str
    _kubernikus: web.Service = attrs.field(
        factory=lambda: web.Service("Kubernikus"), init=False, eq=False, repr=False
    )
    _login: _Login = attrs.field(factory=_Login, init=False, eq=False, repr=False)

    @classmethod
    def from_options(cls, options: Options, *, url: str) -> Self:
        return cls(options.decode(_Settings), url)

    async def check(self, p: Parameters) -> CheckResult:
        account = _account(await self._provider_file(p))
        url = self.url.format(region=quote(account["region"], ""), cluster=quote(self.settings.cluster, ""))

        async def ask() -> web.Reply:
            headers = {"X-Auth-Token": await self._login.token_for(account, p.clock)}
            return await self._kubernikus.call(p.clock, "GET", url, headers=headers)

        had_token, reply = bool(self._login.token), await ask()
        if reply.status == 401 and had_token:  # It has expired, or was revoked.
            self._login.token = None
            reply = await ask()
        expected = sum(pool.size for pool in reply.successful().json(_Cluster).spec.node_pools or ())
        current = await p.fleet.count()
        return CheckResult(current >= expected, {"current": current, "expected": expected})

    async def _provider_file(self, p: Parameters) -> bytes:
        where = self.settings.cloud_provider_secret
        if not (where.name and where.namespace):
            try:
                return await asyncio.to_thread(Path("provider", _FILE).read_bytes)
            except OSError as error:
                raise PluginError(f"provider/{_FILE} cannot be read: {error.strerror}") from None
        secret = await p.api_reader.get(Secret, where.name, namespace=where.namespace)
        if _FILE not in secret.data:
            raise PluginError(f"the Secret {secret.key} has no key {_FILE}")
        return secret.data[_FILE]


def _account(content: bytes) -> dict[str, str]:
    ini = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    try:
        ini.read_string(content.decode("utf-8-sig"))
    except (configparser.Error, UnicodeError):
        raise PluginError(f"{_FILE} is not an INI file") from None  # The cause quotes a line of it.
    account = {key: _value(ini.get("Global", key, fallback="") or "") for key in _KEYS}
    if missing := [key for key, value in account.items() if not value]:
        raise PluginError(f"the section [Global] of {_FILE} lacks {', '.join(missing)}")
    return account


def _value(text: str) -> str:
    """Without its quotes and its comment. A `;` or `#` within a word, as in a password, starts none."""
    match = _VALUE.fullmatch(text)
    return (match["quoted"] or match["bare"] or "") if match else text


def _auth(account: dict[str, str]) -> dict[str, object]:
    user = {
        "name": account["username"],
        "password": account["password"],
        "domain": {"name": account["domain-name"]},
    }
    return {
        "identity": {"methods": ["password"], "password": {"user": user}},
        "scope": {"project": {"id": account["tenant-id"]}},
    }
