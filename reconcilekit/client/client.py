"""The client: every verb of the API, on models."""

import copy
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Self, Unpack

from reconcilekit.client.applying import apply
from reconcilekit.client.collection import Collection
from reconcilekit.client.discovery import ApiResource
from reconcilekit.client.errors import ConflictError, NotFoundError
from reconcilekit.client.field_managers import FieldManagers
from reconcilekit.client.patches import MergePatch, Patch
from reconcilekit.client.pod_exec import ExecError, ExecResult, run_command
from reconcilekit.client.reader import Reader
from reconcilekit.client.session import Connection, Session
from reconcilekit.client.subresource import Subresource
from reconcilekit.client.upsert import Upsert
from reconcilekit.client.writer import Propagation, Target, WriteOptions, delete_options
from reconcilekit.model import Fields, GroupVersionKind, Labels, ObjectKey, Resource, Unstructured
from reconcilekit.model.baseline import unshare_metadata
from reconcilekit.model.kinds import Kind, R, view_of
from reconcilekit.model.merge_patch import Json
from reconcilekit.model.ownership import has_propagation_finalizer


class Client(Reader):
    """Reads and writes objects. Alone, use it as `async with Client() as client`; a Manager has its own.

    Every write refreshes the object that it was given and returns it. Edits that the write does not carry, such
    as those to the status in `patch`, stay pending.
    """

    def __init__(self, connection: Connection | Session = None, /) -> None:
        super().__init__(connection)
        self._options = WriteOptions()
        self._managers = FieldManagers.of(None)

    @property
    def dry_run(self) -> bool:
        """Whether this is a view whose writes store nothing."""
        return bool(self._session.dry_run) or self._options.get("dry_run", False)

    def with_options(self, *, namespace: str | None = None, **options: Unpack[WriteOptions]) -> Self:
        """A view of this client with other defaults for its writes, or fixed to one namespace."""
        client = copy.copy(self)
        client._options, client._owns_session = self._merged(options), False
        client._namespace = namespace or self._namespace
        return client

    def uncached(self) -> "Client":
        """A view of this client whose reads all go to the server."""
        client = Client(self._session)
        client._options, client._namespace, client._managers = self._options, self._namespace, self._managers
        return client

    async def create(self, obj: R, /, **options: Unpack[WriteOptions]) -> R:
        """Create an object. Raises `AlreadyExistsError`."""
        return await (await self._target(obj, options)).create(obj)

    async def update(self, obj: R, /, **options: Unpack[WriteOptions]) -> R:
        """Replace an object. Raises `ConflictError` if it changed since it was read."""
        return await (await self._target(obj, options)).update(obj)

    async def update_status(self, obj: R, /, **options: Unpack[WriteOptions]) -> R:
        """As `update`, for the status."""
        return await (await self._target(obj, options, "status")).update(obj)

    async def patch(
        self,
        obj: R,
        patch: Patch | None = None,
        /,
        *,
        optimistic_lock: bool | None = None,
        **options: Unpack[WriteOptions],
    ) -> R:
        """Send what was edited since the object was read, and no request if nothing was. Or send `patch`.

        The edits conflict if somebody else has changed one of the same fields since the read, or has re-created
        the object. With `optimistic_lock=True`, or if they replace a list, they conflict with any change. With
        `optimistic_lock=False` the last writer wins.
        """
        return await (await self._target(obj, options)).patch(obj, patch, optimistic_lock)

    async def patch_status(
        self,
        obj: R,
        patch: Patch | None = None,
        /,
        *,
        optimistic_lock: bool | None = None,
        **options: Unpack[WriteOptions],
    ) -> R:
        """As `patch`, for the status. The lock is on by default, as nothing else protects a re-created object."""
        return await (await self._target(obj, options, "status")).patch(obj, patch, optimistic_lock)

    async def apply(self, obj: R, /, *, force: bool = False, **options: Unpack[WriteOptions]) -> R:
        """Server-side apply of the fields that were assigned. It creates the object if need be.

        Fields that this field manager applied before and now leaves out are removed. A field that another
        manager owns raises `ConflictError`, unless `force` takes it over. An object that was read raises
        `ValueError` if applying it would remove fields that the caller has not touched.
        """
        return await apply(await self._target(obj, options), obj, force=force, managers=self._managers)

    async def apply_status(self, obj: R, /, *, force: bool = False, **options: Unpack[WriteOptions]) -> R:
        """As `apply`, for the status."""
        target = await self._target(obj, options, "status")
        return await apply(target, obj, force=force, managers=self._managers)

    async def delete(
        self,
        obj: Resource,
        /,
        *,
        missing_ok: bool = False,
        optimistic_lock: bool = False,
        propagation: Propagation | None = None,
        grace_period: timedelta | None = None,
        **options: Unpack[WriteOptions],
    ) -> bool:
        """Delete an object, and say whether it was there. Finalizers may keep it for a while.

        An object that was read is deleted by its UID, so a re-created one raises `ConflictError`, and an absent
        one `NotFoundError`; `missing_ok` accepts both. With `optimistic_lock`, any change is a conflict.
        Its dependents are deleted in the background, unless `propagation` or its own finalizers say otherwise.
        """
        if propagation is None and not has_propagation_finalizer(obj):
            propagation = "Background"
        target = await self._target(obj, options)
        preconditions = {"uid": obj.metadata.uid}
        if optimistic_lock:
            if not obj.metadata.resource_version:
                raise ValueError(f"{obj.gvk.kind} {obj.key} has no resourceVersion to lock on; read it first")
            preconditions["resourceVersion"] = obj.metadata.resource_version
        body = delete_options(
            target.options, grace_period=grace_period, propagation=propagation, preconditions=preconditions
        )
        try:
            await target.delete(obj, body)
        except (NotFoundError, ConflictError) as error:
            if missing_ok and (isinstance(error, NotFoundError) or "UID in" in error.message):
                return False
            raise
        return True

    async def delete_all(
        self,
        kind: Kind[Any],
        /,
        *,
        namespace: str | None = None,
        labels: Labels = "",
        fields: Fields | None = None,
        propagation: Propagation = "Background",
        grace_period: timedelta | None = None,
        **options: Unpack[WriteOptions],
    ) -> None:
        """Delete the matching objects of one namespace, or of a cluster-scoped kind."""
        collection = await self._collection(view_of(kind), namespace, labels, fields)
        resource = collection.resource
        if resource.namespaced and not collection.namespace:
            raise ValueError(f"delete_all needs a namespace, since {resource.gvk.kind} is namespaced")
        if not resource.namespaced and (asked := namespace or self._namespace):
            raise ValueError(
                f"{resource.gvk.kind} is cluster-scoped, so delete_all cannot keep to namespace {asked}"
            )
        key = ObjectKey(namespace=collection.namespace, name="")
        target = self._target_at(resource, key, options)
        reply = await target.send(
            "DELETE",
            delete_options(target.options, grace_period=grace_period, propagation=propagation),
            path=resource._path(key.namespace),
            query=collection.selector_query(),
        )
        if not target.options.get("dry_run"):
            await self._after_delete_all(collection, reply.get("items") or [])

    def create_or_patch(
        self, kind: Kind[R], key: ObjectKey, /, *, owner: Resource | None = None, adopt: bool = False
    ) -> Upsert[R]:
        """`async with` this and edit the object: it is created, or patched (then its status) if it changed.

        `owner` becomes the controller of a new object. One that exists and that `owner` does not control raises
        `AlreadyOwnedError`; `adopt` takes it over if it has no controller. Nothing is written while a foreground
        or orphaning deletion of `owner` is under way.
        """
        return Upsert(self, view_of(kind), key, owner=owner, adopt=adopt, replace=False)

    def create_or_update(
        self, kind: Kind[R], key: ObjectKey, /, *, owner: Resource | None = None, adopt: bool = False
    ) -> Upsert[R]:
        """As `create_or_patch`, but with `update`, and without the status."""
        return Upsert(self, view_of(kind), key, owner=owner, adopt=adopt, replace=True)

    def subresource(self, obj: Resource, name: str, /) -> Subresource:
        """Any subresource of an object, as in `client.subresource(account, "token").create(request)`."""
        return Subresource(self, obj, name)

    async def scale(self, obj: Resource, replicas: int, /, **options: Unpack[WriteOptions]) -> None:
        """Set the replicas of any kind that has a `scale` subresource."""
        patch: Json = {"spec": {"replicas": replicas}}
        if obj.metadata.uid:
            patch["metadata"] = {"uid": obj.metadata.uid}
        scale = Unstructured(GroupVersionKind("autoscaling", "v1", "Scale"))
        await self.subresource(obj, "scale").patch(scale, MergePatch(patch), **options)

    async def evict(
        self, pod: Resource, /, *, grace_period: timedelta | None = None, **options: Unpack[WriteOptions]
    ) -> None:
        """Delete this very Pod if its disruption budgets allow it. If not, raises `TooManyRequestsError`."""
        eviction = Unstructured(GroupVersionKind("policy", "v1", "Eviction"))
        eviction["deleteOptions"] = delete_options(
            self._merged(options), grace_period=grace_period, preconditions={"uid": pod.metadata.uid}
        )
        await self.subresource(pod, "eviction").create(eviction, **options)

    async def exec(
        self,
        pod: Resource,
        command: Sequence[str],
        /,
        *,
        container: str | None = None,
        stdin: bytes | None = None,
        check: bool = True,
    ) -> ExecResult:
        """Run a command in a container, with no shell, and wait until it ends.

        With `check`, an exit code other than 0 raises `ExecError`. Cancelling does not stop the command.
        """
        if isinstance(command, str) or not command:
            raise TypeError('command must be a list of words, such as ["sh", "-c", "uptime"]')
        if self.dry_run:
            raise TypeError("a command has no dry run, so a dry-run client cannot exec")
        path = await self._subresource_path(pod, "exec")
        result = await run_command(self._session, path, command, container=container, stdin=stdin)
        if check and result.exit_code:
            raise ExecError(f"the command in Pod {pod.key} ended with exit code {result.exit_code}", result)
        return result

    async def _after_delete_all(self, collection: Collection, deleted: list[Json]) -> None:
        """For a client with a cache to bring up to date."""

    def _merged(self, options: WriteOptions) -> WriteOptions:
        # A misspelt dry_run must not become a real write.
        if unknown := options.keys() - WriteOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        return self._options | options | ({"dry_run": True} if self._session.dry_run else {})

    async def _target(self, obj: Resource, options: WriteOptions, subresource: str = "") -> Target:
        resource = await self._session.discovery.resource(obj.gvk)
        if subresource == "status" and subresource not in resource.subresources:
            await self._session.discovery.refresh(obj.gvk)  # Its CRD may have gained one since.
            resource = await self._session.discovery.resource(obj.gvk)
            if subresource not in resource.subresources:
                raise TypeError(f"{obj.gvk} has no status subresource; write its status with the rest of it")
        unshare_metadata(obj)
        key = self._scoped(resource, obj.key)
        if self._session.amend and not subresource:
            self._session.amend(obj, key)
        return self._target_at(resource, key, options, subresource)

    def _target_at(
        self, resource: ApiResource, key: ObjectKey, options: WriteOptions, subresource: str = ""
    ) -> Target:
        return Target(
            session=self._session,
            resource=resource,
            key=key,
            options=self._merged(options) if options or self._session.dry_run else self._options,
            program=self._managers.name,
            subresource=subresource,
        )
