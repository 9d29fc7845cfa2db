"""How the cache holds an object: as compact JSON, with the little that look-ups need beside it."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec
from cachetools import FIFOCache

from reconcilekit.client.collection import Parts
from reconcilekit.client.field_managers import INTENT
from reconcilekit.client.nesting import decode, tolerating_depth
from reconcilekit.logs import get_logger
from reconcilekit.model import GroupVersionKind, ObjectKey, Resource
from reconcilekit.model.kinds import KindView, R
from reconcilekit.model.merge_patch import Json, merge_patch_between

if TYPE_CHECKING:
    from reconcilekit.cache.compression import Compressor

log = get_logger(__name__)

_MOST_SHARED_STRINGS = 4096
_INTENT_KEY, _APPLY = f'"{INTENT}"'.encode(), msgspec.Raw(b'"Apply"')

Paths: TypeAlias = tuple[tuple[str, ...], ...]


class Entry(msgspec.Struct, frozen=True, gc=False):
    key: ObjectKey
    uid: str
    version: str
    labels: Mapping[str, str]
    controller_uid: str
    stored: bytes
    dropped: Paths = ()
    """Where a transform changed it."""
    applied: bytes = b""
    """Of an object with `INTENT`, those of its `managedFields` that come from server-side apply."""
    expand: Callable[[bytes], bytes] | None = None
    """Gives the JSON, if it is stored compressed."""

    @property
    def json(self) -> bytes:
        return self.expand(self.stored) if self.expand else self.stored

    def read(self, view: KindView[R]) -> R:
        """A private copy of the object."""
        obj = view.adopt(decode(self.json))
        if self.dropped:
            obj._dropped = self.dropped
        return obj


class _Owner(msgspec.Struct, gc=False):
    uid: str = ""
    controller: bool | None = None


class _Header(msgspec.Struct, rename="camel", gc=False):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] | None = None
    owner_references: list[_Owner] | None = None


_encode_into = msgspec.json.Encoder().encode_into
_split = tolerating_depth(msgspec.json.Decoder(dict[str, msgspec.Raw]).decode)
_split_each = tolerating_depth(msgspec.json.Decoder(list[dict[str, msgspec.Raw]]).decode)
_decode_header = tolerating_depth(msgspec.json.Decoder(_Header).decode)


class EntryMaker:
    """Turns what the server sent into entries, without decoding more than the metadata."""

    def __init__(
        self,
        gvk: GroupVersionKind,
        *,
        metadata_only: bool,
        keep_managed_fields: bool,
        compress: bool,
        transform: tuple[type[Resource], Callable[[Any], Any]] | None,
    ) -> None:
        self._gvk = gvk
        self._metadata_only = metadata_only
        self._keep_managed_fields = keep_managed_fields
        self._transform = transform
        self._compresses = compress
        self._compressor: Compressor | None = None
        # Siblings have equal labels, and are listed next to each other.
        self._label_sets: FIFOCache[tuple[tuple[str, str], ...], dict[str, str]] = FIFOCache(maxsize=64)
        self._path_sets: FIFOCache[Paths, Paths] = FIFOCache(maxsize=64)
        self._strings: dict[str, str] = {}
        self._scratch = bytearray()

    def make(self, parts: Parts, known: Callable[[ObjectKey], Entry | None] | None = None) -> Entry:
        """The entry for an object. If `known` has one of the same version, that is reused."""
        metadata, applied = parts["metadata"], b""
        if not self._keep_managed_fields:
            metadata, applied = self._without_managed_fields(metadata)
        header = _decode_header(metadata)
        key = ObjectKey(namespace=self._intern(header.namespace), name=header.name)
        old = known(key) if known else None
        if old and old.version and (old.uid, old.version) == (header.uid, header.resource_version):
            return old
        if old and old.uid == header.uid:
            key, header.uid = old.key, old.uid  # The store and the queues hold these already.
        json = self._compact(({} if self._metadata_only else parts) | {"metadata": metadata})
        described = header
        dropped: Paths = ()
        if self._transform:
            json, dropped = self._transformed(json, key, *self._transform)
            described = _decode_header(_split(json).get("metadata", b"{}"))
        controller = next((owner.uid for owner in described.owner_references or () if owner.controller), "")
        compressor = self._compressor or (self._start_compressing(json) if self._compresses else None)
        return Entry(
            key,
            header.uid,
            header.resource_version,
            self._shared(described.labels),
            controller,
            compressor.compress(json) if compressor else json,
            dropped,
            applied,
            compressor.expand if compressor else None,
        )

    def _without_managed_fields(self, metadata: msgspec.Raw) -> tuple[msgspec.Raw, bytes]:
        """And what `Entry.applied` keeps of them."""
        fields = _split(metadata)
        managed, applied = fields.pop("managedFields", None), b""
        if managed and _INTENT_KEY in bytes(fields.get("annotations", b"")):
            applied = self._compact([one for one in _split_each(managed) if one.get("operation") == _APPLY])
        return msgspec.Raw(self._compact(fields)), applied

    def _compact(self, value: Any) -> bytes:
        # The encoder's own result would grow step by step, and then keep its spare capacity.
        _encode_into(value, self._scratch)
        return bytes(self._scratch)

    def _start_compressing(self, sample: bytes) -> "Compressor":
        from reconcilekit.cache.compression import Compressor

        self._compressor = Compressor(sample)
        return self._compressor

    def _shared(self, labels: dict[str, str] | None) -> Mapping[str, str]:
        pairs = tuple(labels.items()) if labels else ()
        shared = self._label_sets.get(pairs)
        if shared is None:
            shared = self._label_sets[pairs] = {
                self._intern(key): self._intern(value) for key, value in pairs
            }
        return shared

    def _intern(self, text: str) -> str:
        """Not `sys.intern`, whose strings Python 3.12 never frees: Job names and hashes come and go for months."""
        if len(self._strings) >= _MOST_SHARED_STRINGS:
            self._strings.clear()
        return self._strings.setdefault(text, text)

    def _transformed(
        self, json: bytes, key: ObjectKey, cls: type[Resource], transform: Callable[[Any], Any]
    ) -> tuple[bytes, Paths]:
        obj = KindView(self._gvk, cls).adopt(decode(json))
        try:
            result = transform(obj)
            wire = (obj if result is None else result)._wire()
            paths = tuple(_paths_of(merge_patch_between(obj._baseline or {}, wire)))
            return self._compact(wire), self._path_sets.setdefault(paths, paths)
        except Exception:
            log.exception(
                "a transform failed, so the object is cached whole", kind=self._gvk.kind, key=str(key)
            )
            return json, ()


def _paths_of(patch: Json) -> Iterator[tuple[str, ...]]:
    for key, value in patch.items():
        if value and isinstance(value, dict):
            yield from ((key, *path) for path in _paths_of(value))
        elif key != "managedFields":  # The server keeps them if a write has none.
            yield (key,)
