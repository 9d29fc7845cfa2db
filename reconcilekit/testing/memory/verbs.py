"""One request to the in-memory server, from its method and body to its reply."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import attrs
import msgspec

from reconcilekit import kube_yaml
from reconcilekit.client.errors import (
    ApiError,
    BadRequestError,
    MethodNotAllowedError,
    RequestEntityTooLargeError,
)
from reconcilekit.client.transport import ApiRequest
from reconcilekit.model import Json
from reconcilekit.testing.memory import ownership, patches, subresources
from reconcilekit.testing.memory.reads import Pager, Selection, present, present_list
from reconcilekit.testing.memory.refusals import (
    NotModelledError,
    bad_value,
    conflict,
    invalid,
    missing,
    not_found,
)
from reconcilekit.testing.memory.schema import conform, encode, pruned, violations
from reconcilekit.testing.memory.store import Stored
from reconcilekit.testing.memory.validation import decode
from reconcilekit.testing.memory.writes import OvertakenError, Target, Writer, place

Reply = tuple[int, bytes]
Rewrite = Callable[[Json], Json]
"""Alters the object that a write would store, whether it was sent whole or as a patch."""

_MAX_BODY_BYTES = 3 << 20
_MOST_ATTEMPTS = 100
# These reasons mean that a configuration cannot even be merged, which the real server reports as a 500.
_UNMERGEABLE = ("FieldValueTypeInvalid", "FieldValueDuplicate")
_RETURN_THE_DELETED_OBJECT = (
    "pods",
    "services",
    "serviceaccounts",
    "persistentvolumes",
    "persistentvolumeclaims",
)


def wants_metadata_only(request: ApiRequest) -> bool:
    return "as=PartialObjectMetadata" in request.headers.get("accept", "")


class Exchange:
    """Answers one request that is not a watch."""

    def __init__(
        self, writer: Writer, pager: Pager, target: Target, request: ApiRequest, rewrite: Rewrite | None
    ) -> None:
        self._rewrite = rewrite
        self._writer, self._pager, self._target, self._request = writer, pager, target, request
        self._kind = target.kind
        self._content_type = request.headers.get("content-type", "").partition(";")[0]

    async def answer(self) -> Reply:
        target = self._target
        routes: dict[str, Callable[[], Awaitable[Reply]]]
        if not target.name:
            routes = {"GET": self._list}
            if target.namespace or not target.kind.namespaced:
                routes |= {"POST": self._create, "DELETE": self._delete_collection}
        elif target.subresource == "scale":
            routes = {"GET": self._get_scale, "PUT": self._rescale, "PATCH": self._rescale}
        elif target.subresource == "binding":
            routes = {"POST": self._bind}
        elif target.subresource == "eviction":
            routes = {"POST": self._evict}
        elif target.subresource == "finalize":
            routes = {"PUT": self._finalize}
        else:
            routes = {"GET": self._get, "PUT": self._update, "PATCH": self._patch}
            if not target.subresource:
                routes["DELETE"] = self._delete
        if self._request.method not in routes:
            raise MethodNotAllowedError("the server does not allow this method on the requested resource")
        operation = "CREATE" if self._request.method == "POST" else "UPDATE"
        is_special = target.subresource not in ("", "status") and self._request.method != "GET"
        if is_special and self._writer.webhooks.reviews(target.attempt(operation, None, None)):
            raise NotModelledError(f"an admission webhook on the subresource {target.subresource}")
        for _ in range(_MOST_ATTEMPTS):
            with suppress(OvertakenError):
                return await routes[self._request.method]()
        raise conflict(self._kind, target.name, "the object changes each time that a webhook is asked")

    async def _get(self) -> Reply:
        return await self._reply(200, self._stored())

    async def _list(self) -> Reply:
        query = self._request.query
        return await self._list_reply(*self._pager.page(Selection(self._target, query), query))

    async def _create(self) -> Reply:
        return await self._reply(201, await self._writer.create(self._target, self._decode(self._body())))

    async def _update(self) -> Reply:
        obj = self._decode(self._body())
        place(self._target, obj["metadata"])
        may_create = self._kind.update_creates and not self._target.subresource
        current = await self._find() if may_create else await self._existing()
        self._check_uid(obj, current)
        if current is None:
            return await self._reply(201, await self._writer.create(self._target, obj))
        return await self._reply(200, await self._writer.update(self._target, current, obj))

    async def _patch(self) -> Reply:
        patches.check_type(self._kind, self._content_type)
        if self._content_type == patches.APPLY:
            return await self._apply()
        current = await self._existing()
        result = patches.patched(current.as_version(self._kind), self._body(), self._content_type)
        try:
            obj = self._decode(result)
        except BadRequestError as error:
            raise invalid("", "", [bad_value("patch", error.message)]) from None
        return await self._reply(200, await self._writer.update(self._target, current, obj))

    async def _apply(self) -> Reply:
        target, query = self._target, self._request.query
        if not query.get("fieldManager"):
            raise invalid("PatchOptions.meta.k8s.io", "", [missing("fieldManager", "an apply needs one")])
        current = await self._existing() if target.subresource else await self._find()
        is_converted = any(map(self._writer.webhooks.converts, target.versions))
        if (
            is_converted
            and current
            and any(each.api_version != self._kind.api_version for each in current.owners)
        ):
            raise NotModelledError("an apply to an object that was written in another, converted version")
        merged, owners = ownership.apply(
            self._kind,
            current.owners if current else (),
            self._writer.as_owner(target, "Apply"),
            {**current.obj, "apiVersion": self._kind.api_version} if current else None,
            self._configuration(),
            force=query.get("force") == "true",
        )
        try:
            obj = self._decode(merged)
        except BadRequestError as error:
            if self._kind.custom:
                raise
            raise ApiError(f"failed to convert the merged object: {error.message}", code=500) from None
        if self._kind.custom:
            _restore_nulls({name: value for name, value in merged.items() if name != "metadata"}, obj)
        if current is not None:
            return await self._reply(200, await self._writer.update(target, current, obj, owners))
        self._check_uid(obj, None)
        return await self._reply(201, await self._writer.create(target, obj, owners))

    def _configuration(self) -> Json:
        """The part of an applied body that this URL may change."""
        kind, config = self._kind, self._object_body()
        if (config.get("apiVersion"), config.get("kind")) != (kind.api_version, kind.kind):
            raise BadRequestError(f"an applied body must say that it is {kind.api_version} {kind.kind}")
        metadata = config["metadata"] = config.get("metadata") or {}
        if metadata.pop("managedFields", None):
            raise BadRequestError("metadata.managedFields must be nil")
        unknown: list[str] = []
        causes = violations((conform if kind.custom else pruned)(config, kind.schema, unknown), kind.schema)
        unmergeable = [f".{path}: field not declared in schema" for path in unknown]
        unmergeable += [
            f".{c.field}: {c.message}"
            for c in causes
            if c.reason in _UNMERGEABLE and not c.message.endswith(" format")
        ]
        if unmergeable:
            raise ApiError(f"failed to create typed patch object: {'; '.join(unmergeable)}", code=500)
        if self._target.subresource:
            if kind.resource == "deployments.apps":
                metadata.pop("labels", None)
            return {name: config[name] for name in ("metadata", "status") if name in config}
        return {name: value for name, value in config.items() if name != "status" or not kind.has_status}

    async def _delete(self) -> Reply:
        options, dry_run = self._delete_options()
        await self._writer.admit_deletion(
            attrs.evolve(self._target, dry_run=dry_run), stored := self._stored(), options
        )
        stored, is_gone = self._writer.delete(self._writer.still_stored(stored), options, dry_run=dry_run)
        if not is_gone or self._kind.resource in _RETURN_THE_DELETED_OBJECT:
            return await self._reply(
                202 if not is_gone and options.get("orphanDependents") is False else 200, stored
            )
        details = {
            "name": stored.name,
            "group": self._kind.group,
            "kind": self._kind.plural,
            "uid": stored.uid,
        }
        return 200, _success(details={name: value for name, value in details.items() if value})

    async def _delete_collection(self) -> Reply:
        options, dry_run = self._delete_options()
        store = self._writer.store
        items, version = Selection(self._target, self._request.query).from_store(store), store.version
        for stored in items:
            await self._writer.admit_deletion(attrs.evolve(self._target, dry_run=dry_run), stored, options)
            if current := store.get(self._kind.resource, stored.namespace, stored.name):
                self._writer.delete(current, options, dry_run=dry_run)
        return await self._list_reply(items, {"resourceVersion": str(version)})

    def _delete_options(self) -> tuple[Json, bool]:
        # With a body, the real server ignores the query, `dryRun` included.
        if self._request.body:
            options = self._object_body()
            return options, bool(options.get("dryRun"))
        query = self._request.query
        grace = query.get("gracePeriodSeconds")
        options = {
            "propagationPolicy": query.get("propagationPolicy"),
            "gracePeriodSeconds": grace and int(grace),
        }
        return options, self._target.dry_run

    async def _get_scale(self) -> Reply:
        return 200, encode(subresources.scale_of(self._target, await self._existing()))

    async def _rescale(self) -> Reply:
        current = await self._existing()
        if self._request.method == "PUT":
            scale = self._object_body()
        elif self._content_type == patches.APPLY:
            raise NotModelledError("server-side apply on the scale subresource")
        else:
            patches.check_type(self._kind, self._content_type)
            before = subresources.scale_of(self._target, current, allow_unset=True)
            scale = patches.patched(before, self._body(), self._content_type)
        return 200, encode(await subresources.rescale(self._writer, self._target, current, scale))

    async def _bind(self) -> Reply:
        subresources.bind(self._writer, self._target, await self._existing(), self._object_body())
        return 201, _success(code=201)

    async def _evict(self) -> Reply:
        subresources.evict(self._writer, self._target, await self._existing(), self._object_body())
        return 201, _success(code=201)

    async def _finalize(self) -> Reply:
        sent = self._decode(self._body())
        return await self._reply(
            200,
            await subresources.finalize_namespace(self._writer, self._target, await self._existing(), sent),
        )

    async def _find(self) -> Stored | None:
        stored = self._writer.store.get(self._kind.resource, self._target.namespace, self._target.name)
        return stored and await self._writer.in_version(stored, self._kind)

    async def _existing(self) -> Stored:
        return await self._writer.in_version(self._stored(), self._kind)

    def _stored(self) -> Stored:
        stored = self._writer.store.get(self._kind.resource, self._target.namespace, self._target.name)
        if stored is None:
            raise not_found(self._kind, self._target.name)
        return stored

    def _check_uid(self, obj: Json, current: Stored | None) -> None:
        sent, actual = obj["metadata"].get("uid"), current.uid if current else ""
        if sent and sent != actual:
            why = f"Precondition failed: UID in precondition: {sent}, UID in object meta: {actual}"
            raise conflict(self._kind, self._target.name, why)

    def _body(self) -> Any:
        body = self._request.body or b""
        if len(body) > _MAX_BODY_BYTES:
            raise RequestEntityTooLargeError(f"Request entity too large: limit is {_MAX_BODY_BYTES}")
        is_yaml = self._content_type.endswith("yaml") and not body.startswith(b"{")
        try:
            return kube_yaml.load(body) if is_yaml else msgspec.json.decode(body)
        except (msgspec.DecodeError, kube_yaml.YamlError, UnicodeDecodeError):
            raise BadRequestError("the body of the request cannot be parsed") from None

    def _object_body(self) -> Json:
        if not isinstance(body := self._body(), dict):
            raise BadRequestError("the body of the request must be an object")
        return body

    def _decode(self, body: Any) -> Json:
        unknown: list[str] = []
        obj = decode(self._kind, self._rewrite(body) if self._rewrite else body, unknown)
        policy = self._request.query.get("fieldValidation", "Warn")
        if unknown and policy == "Strict":
            listed = ", ".join(f'unknown field "{path}"' for path in unknown)
            raise BadRequestError(f"strict decoding error: {listed}")
        if policy == "Warn":
            self._target.warnings.extend([f'299 - "unknown field \\"{path}\\""' for path in unknown])
        return obj

    async def _reply(self, code: int, stored: Stored) -> Reply:
        stored = await self._writer.in_version(stored, self._kind)
        return code, present(stored, self._kind, metadata_only=wants_metadata_only(self._request))

    async def _list_reply(self, items: list[Stored], metadata: Json) -> Reply:
        items = [await self._writer.in_version(item, self._kind) for item in items]
        return 200, present_list(
            items, self._kind, metadata, metadata_only=wants_metadata_only(self._request)
        )


def _restore_nulls(source: Json, target: Json) -> None:
    """An apply skips the step that drops nulls, so those that no default replaced go on to fail validation."""
    for name, value in source.items():
        if value is None:
            target.setdefault(name, None)
        elif isinstance(value, dict) and isinstance(target.get(name), dict):
            _restore_nulls(value, target[name])


def _success(**fields: Any) -> bytes:
    return encode({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", **fields})
