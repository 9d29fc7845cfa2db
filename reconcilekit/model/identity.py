"""The names of objects and of kinds."""

import functools

import attrs
import msgspec


# A struct, because keys are hashed on every hot path and there is one for each cached object.
class ObjectKey(msgspec.Struct, frozen=True, kw_only=True, order=True, gc=False):
    """Names one object of a kind. The namespace is empty for a cluster-scoped object."""

    namespace: str = ""
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


@attrs.frozen(cache_hash=True)
class GroupVersionKind:
    """Names a kind, such as `GroupVersionKind("apps", "v1", "Deployment")`. The core group is empty."""

    group: str
    version: str
    kind: str

    @classmethod
    def parse(cls, api_version: str, kind: str) -> "GroupVersionKind":
        """From the `apiVersion` and `kind` of an object or of a reference to one."""
        group, _, version = api_version.rpartition("/")
        if not version or not kind or "/" in group:
            raise ValueError(
                f"apiVersion {api_version!r} and kind {kind!r} do not name a kind; "
                "write them like 'apps/v1' and 'Deployment'"
            )
        return cls(group, version, kind)

    @functools.cached_property
    def api_version(self) -> str:
        """`group/version`, or the version alone in the core group."""
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def group_kind(self) -> str:
        """`Kind.group`, or the kind alone in the core group. It is the same in every version."""
        return f"{self.kind}.{self.group}" if self.group else self.kind

    def __str__(self) -> str:
        return f"{self.kind} ({self.api_version})"
