"""The kubeconfig format: parsing a file, and merging several. No message here quotes a file's values."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Generic, TypeVar

import attrs
import msgspec
import yaml
from msgspec import Struct, field

from reconcilekit.client.errors import ConfigError

_T = TypeVar("_T")
_DEEPEST_NESTING = 100


class _Section(Struct, rename="kebab"):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Extension(_Section):
    name: str = ""
    extension: Any = None


class Cluster(_Section):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] = field(default_factory=list)


class Variable(_Section):
    name: str
    value: str = ""


class Exec(_Section, rename="camel"):
    command: str = ""
    args: list[str] = field(default_factory=list)
    env: list[Variable] = field(default_factory=list)
    api_version: str = ""
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class AuthProvider(_Section):
    name: str = ""


class User(_Section):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = field(default_factory=list)
    as_user_extra: dict[str, list[str]] = field(default_factory=dict)
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None


class Context(_Section):
    cluster: str = ""
    user: str = ""


class _NamedCluster(_Section):
    name: str = ""
    value: Cluster = field(default_factory=Cluster, name="cluster")


class _NamedUser(_Section):
    name: str = ""
    value: User = field(default_factory=User, name="user")


class _NamedContext(_Section):
    name: str = ""
    value: Context = field(default_factory=Context, name="context")


class _Document(_Section):
    kind: str = "Config"
    current_context: str = ""
    clusters: list[_NamedCluster] = field(default_factory=list)
    users: list[_NamedUser] = field(default_factory=list)
    contexts: list[_NamedContext] = field(default_factory=list)


@attrs.frozen
class Entry(Generic[_T]):
    """A definition, and the folder that its paths are relative to. Untrusted text has no folder."""

    value: _T
    origin: str
    folder: Path | None


@attrs.define
class Kubeconfig:
    """Any number of files, of which the first to define a name or the current context wins."""

    sources: list[str] = attrs.field(factory=list)
    current_context: str = ""
    clusters: dict[str, Entry[Cluster]] = attrs.field(factory=dict)
    users: dict[str, Entry[User]] = attrs.field(factory=dict)
    contexts: dict[str, Entry[Context]] = attrs.field(factory=dict)

    def add(self, content: str | bytes, *, source: str, folder: Path | None) -> None:
        document = _parse(content, source, trusted=folder is not None)
        self.sources.append(source)
        self.current_context = self.current_context or document.current_context
        _merge(self.clusters, document.clusters, "cluster", source, folder)
        _merge(self.users, document.users, "user", source, folder)
        _merge(self.contexts, document.contexts, "context", source, folder)


def _merge(
    merged: dict[str, Entry[Any]],
    definitions: Iterable[_NamedCluster | _NamedUser | _NamedContext],
    noun: str,
    source: str,
    folder: Path | None,
) -> None:
    seen = set()
    for named in definitions:
        if named.name in seen:
            raise ConfigError(f"{source} defines the {noun} {named.name!r} twice; remove or rename one")
        seen.add(named.name)
        merged.setdefault(named.name, Entry(named.value, f"{noun} {named.name!r} in {source}", folder))


class _Loader(yaml.CSafeLoader):
    """As for kubectl, a name that looks like a date is text, and a key without a value is not there."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {
            key: value for key, value in super().construct_mapping(node, deep).items() if value is not None
        }


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_constructor("tag:yaml.org,2002:value", lambda _, node: node.value)


def _check_shape(content: str | bytes, source: str, *, trusted: bool) -> None:
    """libyaml's loader recurses in C, and a few lines of aliases can expand to gigabytes."""
    depth = 0
    for event in yaml.parse(content, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST_NESTING:
            raise ConfigError(f"{source} is nested too deeply; check that it is a kubeconfig")
        if isinstance(event, yaml.AliasEvent) and not trusted:
            raise ConfigError(f"{source} has a YAML alias, which is refused here; write the value out")


def _parse(content: str | bytes, source: str, *, trusted: bool) -> _Document:
    try:
        _check_shape(content, source, trusted=trusted)
        document = msgspec.convert(next(yaml.load_all(content, _Loader), None) or {}, _Document)
    except msgspec.ValidationError as error:
        problem = f"is not a valid kubeconfig ({error}); correct that value, in quotes if it is meant as text"
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = f"is not valid YAML{place}; check the indentation and the quotes there"
    except (yaml.YAMLError, ValueError, KeyError):
        problem = "is not valid YAML; check that it is a kubeconfig, saved as UTF-8"
    else:
        if document.kind == "Config":
            return document
        problem = f"holds a {document.kind}, not a kubeconfig; name a file that kubectl can use"
    # Raised out here so that the parser's error, which quotes the file, is not chained to it.
    raise ConfigError(f"{source} {problem}")
