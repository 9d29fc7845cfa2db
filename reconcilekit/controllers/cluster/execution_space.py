"""The namespace in which Karmada keeps one cluster's Works."""

from reconcilekit import (
    AlreadyExistsError,
    NotFoundError,
    ObjectKey,
    ObjectMeta,
    metadata_only,
    public_message,
    remove_finalizer,
)
from reconcilekit.api.core.v1 import Namespace
from reconcilekit.controllers.cluster.api import Cluster, Work
from reconcilekit.controllers.wiring import PackagedController

_PREFIX = "karmada-es-"
_EXECUTION_FINALIZER = "karmada.io/execution-controller"


def space_name(cluster_name: str) -> str:
    return _PREFIX + cluster_name


def cluster_of(namespace: Namespace) -> list[ObjectKey]:
    name = namespace.metadata.name
    return [ObjectKey(name=name.removeprefix(_PREFIX))] if name.startswith(_PREFIX) else []


async def ensure_space(controller: PackagedController, cluster: Cluster) -> bool:
    """Create the namespace if need be. False if an old one is still terminating."""
    name = space_name(cluster.metadata.name)
    try:
        if (namespace := await controller.client.find(Namespace, name)) is not None:
            return namespace.metadata.deletion_timestamp is None
        metadata = ObjectMeta(name=name, labels={"karmada.io/system": "true"})
        await controller.client.create(Namespace(metadata=metadata))
    except AlreadyExistsError:
        return True  # The watch will bring it, and with it another reconcile.
    except Exception as error:
        controller.recorder.warning(
            cluster, "CreateExecutionSpaceFailed", f"Could not create {name}: {public_message(error)}"
        )
        raise
    controller.recorder.normal(cluster, "CreateExecutionSpaceSucceed", f"Created the namespace {name}")
    return True


async def remove_space(controller: PackagedController, cluster: Cluster) -> None:
    name = space_name(cluster.metadata.name)
    try:
        if cluster.has_agent and cluster.ready_status != "True":
            await _release_works(controller, name)
        await controller.client.delete(Namespace(metadata=ObjectMeta(name=name)), missing_ok=True)
    except Exception as error:
        controller.recorder.warning(
            cluster, "RemoveExecutionSpaceFailed", f"Could not remove {name}: {public_message(error)}"
        )
        raise
    controller.recorder.normal(cluster, "RemoveExecutionSpaceSucceed", f"Deleted the namespace {name}")


async def _release_works(controller: PackagedController, namespace: str) -> None:
    """Do for a dead agent what it would do last. Works are large and many, so they are never cached."""
    errors: list[Exception] = []
    for work in await controller.api_reader.list(metadata_only(Work), namespace=namespace):
        if remove_finalizer(work, _EXECUTION_FINALIZER):
            try:
                await controller.client.patch(work, optimistic_lock=True)
            except NotFoundError:
                continue
            except Exception as error:
                errors.append(error)
    if errors:
        raise errors[0]
