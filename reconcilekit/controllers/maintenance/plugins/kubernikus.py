"""A check that the cluster has all the Nodes that its Kubernikus node pools ask for."""

import asyncio
import configparser
from pathlib import Path
from typing import Self
from urllib.parse import quote

import attrs
import msgspec

from reconcilekit.api.core.v1 import Secret
from reconcilekit.controllers.maintenance import web
from reconcilekit.controllers.maintenance.options import Options
from reconcilekit.controllers.maintenance.plugin import CheckResult, Parameters, PluginError

URL = "https://kubernikus.{region}.cloud.sap/api/v1/clusters/{cluster}"
_FILE = "cloudprovider.conf"
_KEYS = ("auth-url", "username", "password", "domain-name", "tenant-id", "region")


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


@attrs.frozen
class KubernikusCount:
    settings: _Settings
    url: str

    @classmethod
    def from_options(cls, options: Options, *, url: str) -> Self:
        return cls(options.decode(_Settings), url)

    async def check(self, p: Parameters) -> CheckResult:
        account = _account(await self._provider_file(p))
        url = self.url.format(region=quote(account["region"], ""), cluster=quote(self.settings.cluster, ""))
        reply = await web.call("Kubernikus", "GET", url, headers={"X-Auth-Token": await _token(account)})
        expected = sum(pool.size for pool in reply.successful().json(_Cluster).spec.node_pools or ())
        current = await p.fleet.count()
        return CheckResult(current >= expected, {"current": current, "expected": expected})

    async def _provider_file(self, p: Parameters) -> bytes:
        where = self.settings.cloud_provider_secret
        if not (where.name and where.namespace):
            return await asyncio.to_thread(Path("provider", _FILE).read_bytes)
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
    account = {key: _unquoted(ini.get("Global", key, fallback="") or "") for key in _KEYS}
    if missing := [key for key, value in account.items() if not value]:
        raise PluginError(f"the section [Global] of {_FILE} lacks {', '.join(missing)}")
    return account


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


async def _token(account: dict[str, str]) -> str:
    user = {
        "name": account["username"],
        "password": account["password"],
        "domain": {"name": account["domain-name"]},
    }
    auth = {
        "identity": {"methods": ["password"], "password": {"user": user}},
        "scope": {"project": {"id": account["tenant-id"]}},
    }
    url = account["auth-url"].rstrip("/").removesuffix("/v3") + "/v3/auth/tokens"
    reply = await web.call(
        "Keystone", "POST", url, json={"auth": auth}, headers={"Accept": "application/json"}
    )
    if token := reply.successful().headers.get("X-Subject-Token"):
        return token
    raise PluginError("Keystone answered without a token")
