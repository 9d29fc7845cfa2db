"""The way into a workload cluster: its kubeconfig Secret. And what reconcilers ask of whoever keeps connections."""

import base64
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, Protocol, runtime_checkable

from reconcilekit import Client, Config, ConfigError, Controller, GroupVersionKind, ObjectKey, Reader
from reconcilekit.model import Kind
from reconcilekit.runtime import Health
from reconcilekit.toolkit import Verdict

PROVIDER_ID_INDEX = "spec.providerID"
# Read as Unstructured, a Secret comes from the server even through a caching client.
SECRET = GroupVersionKind("", "v1", "Secret")


class WorkloadClusters(Protocol):
    """Connections to workload clusters, by the key of their Cluster.

    One whose clients cache Nodes should also have `ClusterCacheTracker`'s `get_api_reader`. Health checks then
    confirm with it what they are about to hold against a Machine.
    """

    async def get_client(self, key: ObjectKey) -> Client:
        """The cluster's client. Raises `ClusterNotConnectedError`, without waiting."""
        ...

    async def watch(
        self,
        key: ObjectKey,
        name: str,
        controller: Controller,
        kind: Kind[Any],
        handler: Any,
        predicates: Sequence[Any] = (),
    ) -> None:
        """Have `controller` watch a kind there whenever it is connected. A `name` that is known does nothing."""
        ...

    def health(self, key: ObjectKey) -> Health:
        """How the connection is doing."""
        ...

    def source(
        self, mapper: Callable[[ObjectKey], Awaitable[Iterable[ObjectKey]]]
    ) -> AsyncIterable[ObjectKey]:
        """A controller's source: what `mapper` gives for each cluster that connects, disconnects, fails or recovers."""
        ...


@runtime_checkable
class ReadsPastItsCache(Protocol):
    async def get_api_reader(self, key: ObjectKey) -> Reader: ...


class ClusterClientGetter(Protocol):
    """A function like `new_cluster_client`."""

    async def __call__(self, source_name: str, client: Reader, key: ObjectKey, /) -> Client:
        """A client for the workload cluster of the Cluster with this key."""
        ...


async def read_config(client: Reader, key: ObjectKey, *, allow_local_credentials: bool) -> Config:
    secret = await client.get(SECRET, f"{key.name}-kubeconfig", namespace=key.namespace)
    if not (value := secret.get("data", "value")):
        raise ConfigError(f"Secret {secret.key} needs a kubeconfig under the key 'value'")
    return Config.from_kubeconfig_text(base64.b64decode(value), trusted=allow_local_credentials)


async def rest_config(source_name: str, client: Reader, key: ObjectKey) -> Config:
    """The configuration in a Cluster's kubeconfig Secret, which may name no program and no file.

    Raises `NotFoundError` without the Secret, and `ConfigError` if it holds no kubeconfig.

    `source_name` is unused, and is there so that a call reads like one of `new_cluster_client`. Cluster API makes
    a user agent of it, but a `Config` has none: a caller's name goes on its client, as the field manager.
    """
    return await read_config(client, key, allow_local_credentials=False)


async def new_cluster_client(source_name: str, client: Reader, key: ObjectKey) -> Client:
    """A client without a cache, whose field manager is `source_name`. Close it with `async with`.

    Raises as `rest_config` does.
    """
    workload = Client(await rest_config(source_name, client, key)).with_options(field_manager=source_name)
    return workload.with_options(dry_run=True) if isinstance(client, Client) and client.dry_run else workload


def probe_verdict(health: Health, grace: timedelta, now: datetime) -> tuple[Verdict, datetime | None]:
    """The verdict, and when it will turn unless a probe passes."""
    if health.failing_since is None:
        return Verdict(True, "ProbeSucceeded"), None
    if health.last_success and now < health.last_success + grace:
        return Verdict(True, "ProbeSucceeded"), health.last_success + grace
    return Verdict(
        False, "ProbeFailed", "The workload cluster cannot be reached; see the operator's log"
    ), None
