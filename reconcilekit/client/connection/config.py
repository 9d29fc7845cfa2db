"""Which cluster to talk to, as a value: nothing is read until a transport first needs it."""

from datetime import timedelta
from os import PathLike
from typing import TYPE_CHECKING, Self

import attrs

from reconcilekit.client.connection.secrecy import shown_kubeconfig_name
from reconcilekit.client.errors import ConfigError

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient, Configuration

# Longer than the minute between the server's bookmarks, so that a healthy watch is not reopened.
_WATCH_IDLE_TIMEOUT = timedelta(seconds=90)


def _repr_of_name(name: object) -> str:
    return repr(name) if shown_kubeconfig_name(str(name)) == str(name) else "<hidden>"


@attrs.frozen(kw_only=True)
class Config:
    """Where to find a cluster and its credentials.

    Without `kubeconfig`, that is the first of: the files in `KUBECONFIG`, the pod's service account (unless
    a `context` is named), `~/.kube/config`. A watch with no byte for `watch_idle_timeout` is given up.
    """

    kubeconfig: str | PathLike[str] | None = attrs.field(default=None, repr=_repr_of_name)
    context: str | None = None
    watch_idle_timeout: timedelta = attrs.field(default=_WATCH_IDLE_TIMEOUT)
    _text: str | bytes | None = attrs.field(default=None, repr=False, alias="_text")
    _trusted: bool = attrs.field(default=False, repr=False, alias="_trusted")
    _embedded: "Configuration | ApiClient | None" = attrs.field(default=None, repr=False, alias="_embedded")

    @watch_idle_timeout.validator
    def _is_positive(self, _: object, value: timedelta) -> None:
        if not isinstance(value, timedelta) or value <= timedelta(0):
            raise ValueError(f"watch_idle_timeout must be a positive timedelta, not {value!r}")

    @classmethod
    def from_kubeconfig_text(
        cls,
        text: str | bytes,
        /,
        *,
        context: str | None = None,
        trusted: bool = False,
        watch_idle_timeout: timedelta = _WATCH_IDLE_TIMEOUT,
    ) -> Self:
        """A kubeconfig from a place such as a Secret. Unless `trusted`, it may name no program and no file."""
        # None, say for a key that the Secret lacks, must not come to mean this process's own cluster.
        if not isinstance(text, str | bytes):
            raise ConfigError(f"expected the text of a kubeconfig, not {type(text)}")
        return cls(context=context, watch_idle_timeout=watch_idle_timeout, _text=text, _trusted=trusted)

    @classmethod
    def from_kubernetes_asyncio(
        cls, source: "Configuration | ApiClient", /, *, watch_idle_timeout: timedelta = _WATCH_IDLE_TIMEOUT
    ) -> Self:
        """The cluster that a kubernetes-asyncio object points at. Its refresh hook keeps the token live."""
        if not hasattr(getattr(source, "configuration", source), "get_api_key_with_prefix"):
            raise ConfigError(f"expected kubernetes-asyncio's Configuration or ApiClient, not {type(source)}")
        return cls(watch_idle_timeout=watch_idle_timeout, _embedded=source)
