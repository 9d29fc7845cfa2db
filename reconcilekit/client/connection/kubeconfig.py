"""From kubeconfig files to an endpoint, with kubectl's rules for what each field means and what wins.

kubernetes-asyncio's loader is not used: it runs a plugin only once, ignores impersonation, and leaves inline
keys in temporary files until the process exits.
"""

import base64
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import attrs

from reconcilekit.client.connection.endpoint import Endpoint, Headers, Material, parse_server
from reconcilekit.client.connection.exec_plugin import ExecPlugin
from reconcilekit.client.connection.kubeconfig_file import Cluster, Entry, Kubeconfig, User
from reconcilekit.client.connection.oidc import OidcProvider
from reconcilekit.client.connection.proxy import choose_proxy
from reconcilekit.client.connection.secrecy import shown_kubeconfig_name
from reconcilekit.client.errors import ConfigError
from reconcilekit.kube_yaml import read_file
from reconcilekit.logs import get_logger

_T = TypeVar("_T")
_log = get_logger(__name__)


def from_files(paths: Sequence[Path], context: str | None) -> Endpoint:
    merged = Kubeconfig()
    for path in paths:
        try:
            merged.add(read_file(path), file=path)
            continue
        except OSError as error:
            cause = error.strerror
        raise ConfigError(
            f"cannot read the kubeconfig {shown_kubeconfig_name(str(path))}: {cause}; "
            "check the path and its permissions"
        )
    return _resolve(merged, context)


def from_text(text: str | bytes, context: str | None, *, trusted: bool) -> Endpoint:
    merged = Kubeconfig()
    merged.add(text, folder=Path.cwd() if trusted else None)
    return _resolve(merged, context)


def _resolve(merged: Kubeconfig, name: str | None) -> Endpoint:
    sources = ", ".join(merged.sources)
    name = name or merged.current_context
    if not name:
        remedy = _choices("context", merged.contexts)
        raise ConfigError(f"no current-context is set in {sources}; {remedy}")
    context = _look_up("context", name, merged.contexts, sources)
    cluster = _look_up("cluster", context.value.cluster, merged.clusters, sources)
    user_name = context.value.user
    user = merged.users.get(user_name, Entry(User(), context.origin, context.folder))
    if context.folder is None:
        _refuse_local_access(cluster, user)
    endpoint = attrs.evolve(_with_cluster(context.origin, cluster, user), namespace=context.value.namespace)
    # kubectl does not send credentials in the clear either.
    if endpoint.server.scheme != "https":
        return endpoint
    if user_name and user_name not in merged.users:
        _log.warning(
            "connecting without credentials: the user is not defined", user=user_name, of=context.origin
        )
    return _with_credentials(endpoint, cluster, user, user_name)


def _look_up(noun: str, name: str, known: Mapping[str, Entry[_T]], sources: str) -> Entry[_T]:
    if name not in known:
        raise ConfigError(f"there is no {noun} {name!r} in {sources}; {_choices(noun, known)}")
    return known[name]


def _choices(noun: str, known: Mapping[str, object]) -> str:
    if not known:
        return f"no {noun} is defined at all, so add one or use another kubeconfig"
    return f"choose one of these {noun}s: {', '.join(sorted(known))}"


def _refuse_local_access(cluster: Entry[Cluster], user: Entry[User]) -> None:
    for origin, name, value, instead in (
        (cluster.origin, "certificate-authority", cluster.value.certificate_authority, None),
        (user.origin, "client-certificate", user.value.client_certificate, None),
        (user.origin, "client-key", user.value.client_key, None),
        (user.origin, "tokenFile", user.value.token_file, "token"),
        (user.origin, "exec", user.value.exec, "token or client-certificate-data"),
        (user.origin, "auth-provider", user.value.auth_provider, "token or client-certificate-data"),
    ):
        if value:
            raise ConfigError(
                f"{origin}: {name} is refused, because such text may not read files or run programs here; "
                f"use {instead or f'{name}-data'}"
            )


def _with_cluster(origin: str, entry: Entry[Cluster], user: Entry[User]) -> Endpoint:
    cluster = entry.value
    if not cluster.server:
        raise ConfigError(f"{entry.origin} has no server; add the API server's address")
    authority = _material(
        entry, "certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data
    )
    insecure = cluster.insecure_skip_tls_verify
    if authority and insecure:
        raise ConfigError(
            f"{entry.origin} has both a certificate authority and insecure-skip-tls-verify; remove one"
        )
    secure = authority or insecure or user.value.client_certificate or user.value.client_certificate_data
    server = parse_server(cluster.server, origin=entry.origin, default_scheme="https" if secure else "http")
    return Endpoint(
        origin=origin,
        server=server,
        authority=authority,
        insecure=insecure,
        server_name=cluster.tls_server_name or None,
        proxy=choose_proxy(server, origin=entry.origin, configured=cluster.proxy_url),
        compression=not cluster.disable_compression,
        headers=_impersonation(user),
    )


def _with_credentials(endpoint: Endpoint, cluster: Entry[Cluster], entry: Entry[User], name: str) -> Endpoint:
    user = entry.value
    if user.auth_provider and user.auth_provider.name != "oidc":
        raise ConfigError(
            f"{entry.origin}: the auth-provider {user.auth_provider.name!r} is not supported; use an exec "
            "plugin (kubelogin for azure, gke-gcloud-auth-plugin for gcp)"
        )
    certificate = _material(
        entry, "client-certificate", user.client_certificate, user.client_certificate_data
    )
    key = _material(entry, "client-key", user.client_key, user.client_key_data) if certificate else None
    if certificate and not key:
        raise ConfigError(f"{entry.origin} has a client certificate but no key; add client-key")
    authorization = f"Bearer {user.token.strip()}" if user.token else None
    if user.username:
        if user.token or user.token_file:
            raise ConfigError(f"{entry.origin} has both a token and a username; remove one")
        authorization = "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    plugin: ExecPlugin | OidcProvider | None = None
    if user.auth_provider and not (authorization or user.token_file):
        config, field = user.auth_provider.config, "idp-certificate-authority"
        data = config.get(f"{field}-data", "")
        authority = _material(entry, field, "" if data else config.get(field, ""), data)
        plugin = OidcProvider(config, authority=authority, origin=entry.origin, user=name, file=entry.file)
    elif user.exec and entry.folder and not (authorization or user.token_file or certificate):
        plugin = ExecPlugin(
            user.exec, origin=entry.origin, folder=entry.folder, cluster=cluster.value, endpoint=endpoint
        )
    return attrs.evolve(
        endpoint,
        authorization=authorization,
        token_file=_path(entry, user.token_file),
        certificate=certificate,
        key=key,
        issue=plugin.run if plugin else None,
    )


def _path(entry: Entry[Any], path: str) -> Path | None:
    return entry.folder / path if path and entry.folder else None


def _material(entry: Entry[Any], name: str, path: str, data: str) -> Material:
    if not data:
        return _path(entry, path)
    if path:
        raise ConfigError(f"{entry.origin} has both {name} and {name}-data; remove one")
    with suppress(ValueError):
        return base64.b64decode("".join(data.split()), validate=True)
    raise ConfigError(f"{entry.origin}: {name}-data is not base64; encode the whole PEM file")


def _impersonation(entry: Entry[User]) -> Headers:
    user = entry.value
    details = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    details += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        details += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if user.as_user:
        return (("Impersonate-User", user.as_user), *details)
    if details:
        raise ConfigError(f"{entry.origin} has as-uid, as-groups or as-user-extra but no user; add `as`")
    return ()
