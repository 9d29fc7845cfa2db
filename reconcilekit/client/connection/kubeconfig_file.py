"""The kubeconfig format: parsing a file, and merging several. No message here quotes a file's values."""

from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import attrs
import msgspec
from msgspec import Struct, field

from reconcilekit import kube_yaml
from reconcilekit.client.connection.secrecy import Confidential
from reconcilekit.client.errors import ConfigError

_T = TypeVar("_T")
_NOT_TEXT = frozenset({"disable-compression", "extension", "insecure-skip-tls-verify", "provideClusterInfo"})


class _Section(Struct, rename="kebab"):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    __rich_repr__: ClassVar[Any] = Confidential.__rich_repr__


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
    config: dict[str, str] = field(default_factory=dict)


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
    namespace: str = ""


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
    file: Path | None = None


@attrs.define
class Kubeconfig:
    """Any number of files, of which the first to define a name or the current context wins."""

    sources: list[str] = attrs.field(factory=list)
    current_context: str = ""
    clusters: dict[str, Entry[Cluster]] = attrs.field(factory=dict)
    users: dict[str, Entry[User]] = attrs.field(factory=dict)
    contexts: dict[str, Entry[Context]] = attrs.field(factory=dict)

    def add(self, content: str | bytes, *, file: Path | None = None, folder: Path | None = None) -> None:
        source, file = str(file or "the kubeconfig text"), file and file.absolute()
        document = _parse(content, source)
        self.sources.append(source)
        self.current_context = self.current_context or document.current_context
        sections: list[tuple[str, dict[str, Entry[Any]], list[Any]]] = [
            ("cluster", self.clusters, document.clusters),
            ("user", self.users, document.users),
            ("context", self.contexts, document.contexts),
        ]
        for noun, merged, definitions in sections:
            seen = set()
            for named in definitions:
                if named.name in seen:
                    raise ConfigError(
                        f"{source} defines the {noun} {named.name!r} twice; remove or rename one"
                    )
                seen.add(named.name)
                origin = f"{noun} {named.name!r} in {source}"
                merged.setdefault(
                    named.name, Entry(named.value, origin, file.parent if file else folder, file)
                )


def _tidied(value: Any, *, is_text: bool = True) -> Any:
    """A key without a value is not there, and a name or a token that looks like a number is text."""
    if isinstance(value, kube_yaml.Bare):
        return str(value) if is_text else value.value
    if isinstance(value, list):
        return [_tidied(item, is_text=is_text) for item in value]
    if isinstance(value, dict):
        present = ((key, item) for key, item in value.items() if item is not None)
        return {key: _tidied(item, is_text=is_text and key not in _NOT_TEXT) for key, item in present}
    return value


def _parse(content: str | bytes, source: str) -> _Document:
    try:
        document = msgspec.convert(_tidied(kube_yaml.load(content, as_written=True)) or {}, _Document)
    except msgspec.ValidationError as error:
        problem = f"is not a valid kubeconfig ({error}); correct that value"
    except kube_yaml.YamlError as error:
        problem = f"cannot be read: {error}"
    else:
        if document.kind == "Config":
            return document
        problem = f"holds a {document.kind}, not a kubeconfig; name a file that kubectl can use"
    # Raised out here so that the parser's error, which quotes the file, is not chained to it.
    raise ConfigError(f"{source} {problem}")
