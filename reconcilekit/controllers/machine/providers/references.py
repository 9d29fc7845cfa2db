"""Providers' objects, whose kinds are known only from a reference."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from reconcilekit import (
    Client,
    Controller,
    GroupVersionKind,
    KindNotServedError,
    Predicate,
    Reader,
    Resource,
    Unstructured,
    metadata_only,
    set_owner_reference,
)
from reconcilekit.controllers.machine.api import ContractReference, TemplateReference, keys
from reconcilekit.controllers.machine.rules.contract import CONTRACTS, Provided, contract_of

CRD_KIND = GroupVersionKind("apiextensions.k8s.io", "v1", "CustomResourceDefinition")
CRDS = metadata_only(CRD_KIND)


class ProviderKind(NamedTuple):
    gvk: GroupVersionKind
    contract: str
    crd_name: str


async def find_kind(client: Reader, group: str, kind: str) -> ProviderKind:
    """The version in which to use a provider's kind. Only the metadata of CRDs is read, as they are large."""
    for crd in await client.list(CRDS):
        name, kept = crd.metadata.name, contract_of(crd.metadata.labels)
        if kept and name.partition(".")[2] == group:
            gvk = GroupVersionKind(group, kept[1], kind)
            try:
                if f"{(await client.discover(gvk)).plural}.{group}" == name:
                    return ProviderKind(gvk, kept[0], name)
            except KindNotServedError:
                continue
    raise KindNotServedError(
        f"{kind}.{group} has no CustomResourceDefinition whose label cluster.x-k8s.io/v1beta2 or "
        "cluster.x-k8s.io/v1beta1 names a served version; install the provider, or label its CRD"
    )


async def get(
    client: Reader, reference: ContractReference | TemplateReference, namespace: str
) -> Unstructured:
    """The object that a reference names. Raises `NotFoundError` and `KindNotServedError`."""
    if isinstance(reference, TemplateReference):
        gvk = GroupVersionKind.parse(reference.api_version, reference.kind)
    else:
        gvk = (await find_kind(client, reference.api_group, reference.kind)).gvk
    return await client.get(gvk, reference.name, namespace=namespace)


async def delete(client: Client, reference: ContractReference | TemplateReference, namespace: str) -> None:
    """Delete the object that a reference names. Raises as `get` does."""
    await client.delete(await get(client, reference, namespace))


def generate_template(
    template: Unstructured,
    *,
    namespace: str,
    cluster_name: str,
    name: str = "",
    owner: Resource | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
) -> Unstructured:
    """The object that a template describes, of its kind without `Template`. Raises `ValueError` if it is no template.

    Without a `name`, the server makes one from the template's. `owner` becomes a plain owner, and `labels` and
    `annotations` are laid over those in the template.
    """
    body, gvk = template.get("spec", "template"), template.gvk
    if body is None and gvk.kind.endswith("Template"):
        body = {}  # A CRD may refuse an empty `spec.template`, so a template with nothing to say has none.
    if not isinstance(body, dict):
        raise ValueError(f"{gvk.kind} {template.key} is no template, as it has no spec.template")
    own = body.get("metadata") or {}
    metadata = {
        **({"name": name} if name else {"generateName": f"{template.metadata.name}-"}),
        "namespace": namespace,
        "labels": {**(own.get("labels") or {}), **(labels or {}), keys.CLUSTER_NAME: cluster_name},
        "annotations": {**(own.get("annotations") or {}), **(annotations or {}), **origin_of(template)},
    }
    kind = gvk.kind.removesuffix("Template")
    clone = Unstructured.from_dict(body | {"apiVersion": gvk.api_version, "kind": kind, "metadata": metadata})
    if owner:
        set_owner_reference(clone, owner=owner)
    return clone


def origin_of(template: Unstructured) -> dict[str, str]:
    return {
        keys.CLONED_FROM_NAME: template.metadata.name,
        keys.CLONED_FROM_GROUP_KIND: template.gvk.group_kind,
    }


async def clone_template(
    client: Client,
    reference: ContractReference | TemplateReference,
    namespace: str,
    *,
    cluster_name: str,
    name: str = "",
    owner: Resource | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
) -> ContractReference:
    """Create what `generate_template` gives for the template that a reference names. Raises as that and `get` do."""
    clone = generate_template(
        await get(client, reference, namespace),
        namespace=namespace,
        cluster_name=cluster_name,
        name=name,
        owner=owner,
        labels=labels,
        annotations=annotations,
    )
    return get_object_reference(await client.create(clone))


def get_object_reference(obj: Resource) -> ContractReference:
    """A reference to the object."""
    return ContractReference(api_group=obj.gvk.group, kind=obj.gvk.kind, name=obj.metadata.name)


def failures_from(obj: Unstructured) -> tuple[str, str]:
    """The reason and the message of a provider's failure; empty where it reports none."""
    return obj.get("status", "failureReason", default=""), obj.get("status", "failureMessage", default="")


def is_ready(obj: Unstructured) -> bool:
    """Whether an infrastructure or bootstrap object is done, by either contract."""
    readings = [Provided(obj, contract) for contract in CONTRACTS]
    return any(reading.is_provisioned or reading.has_bootstrap_data for reading in readings)


def is_initialized(obj: Unstructured) -> bool:
    """Whether a control plane is up, by either contract."""
    return any(Provided(obj, contract).is_initialized for contract in CONTRACTS)


class ObjectTracker:
    """Adds watches to a controller as it comes across kinds."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._watched: set[GroupVersionKind] = set()

    def watch(
        self, kind: GroupVersionKind, handler: Any, *, predicates: Sequence[Predicate[Any]] = ()
    ) -> bool:
        """Watch a kind with a handler as `Controller.watch` takes it, unless it is watched. Says whether it is new."""
        is_new = kind not in self._watched
        if is_new:
            self._watched.add(kind)
            self._controller.watch(kind, handler, predicates=predicates)
        return is_new
