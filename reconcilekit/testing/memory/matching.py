"""Which writes an entry of a webhook configuration asks to see, and in which version."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import attrs

from reconcilekit.cel import expression as cel
from reconcilekit.model import Json, LabelSelector, Selector
from reconcilekit.testing.memory.kinds import ServedKind, value_at
from reconcilekit.testing.memory.refusals import NotModelledError
from reconcilekit.testing.memory.store import Stored

_USER = {"username": "admin", "groups": ["system:masters", "system:authenticated"]}


@attrs.frozen(kw_only=True)
class Attempt:
    """A write that has yet to be admitted. `versions` holds every version in which its resource is served."""

    operation: str
    kind: ServedKind
    versions: Sequence[ServedKind]
    namespace: str
    subresource: str = ""
    dry_run: bool = False
    obj: Json | None = None
    old: Json | None = None

    def as_request(self, kind: ServedKind) -> Json:
        """An AdmissionReview's request, without its UID and its objects."""
        name = value_at(self.obj or self.old, "metadata.name") or ""
        return {
            "operation": self.operation,
            "kind": {"group": kind.group, "version": kind.version, "kind": kind.kind},
            "resource": {"group": kind.group, "version": kind.version, "resource": kind.plural},
            "subResource": self.subresource,
            "name": name,
            "namespace": name if kind.resource == "namespaces" else self.namespace,
            "userInfo": _USER,
            "dryRun": self.dry_run,
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": f"{self.operation.title()}Options"},
        }


def version_for(settings: Json, attempt: Attempt) -> ServedKind | None:
    """The version in which the webhook's rules ask for this write, if they do."""
    for kind in [attempt.kind, *(() if settings.get("matchPolicy") == "Exact" else attempt.versions)]:
        facts = {"apiGroups": kind.group, "apiVersions": kind.version, "operations": attempt.operation}
        for rule in settings["rules"]:
            resources = (each.partition("/") for each in rule["resources"])
            if (
                all({fact, "*"}.intersection(rule[key]) for key, fact in facts.items())
                and rule.get("scope", "*") in ("*", "Namespaced" if kind.namespaced else "Cluster")
                and any(
                    fnmatchcase(kind.plural, a) and fnmatchcase(attempt.subresource, b)
                    for a, _, b in resources
                )
            ):
                return kind
    return None


def selects(settings: Json, attempt: Attempt, namespace: Stored | None) -> bool:
    """Whether the write passes the webhook's selectors and match conditions."""

    def matches(key: str, obj: Json) -> bool:
        selector = Selector.of(LabelSelector.from_dict(settings.get(key) or {}))
        return selector.matches(obj["metadata"].get("labels", {}))

    objects = [each for each in (attempt.obj, attempt.old) if each]
    around = objects[0] if attempt.kind.resource == "namespaces" else namespace and namespace.obj
    return (
        (not around or matches("namespaceSelector", around))
        and any(matches("objectSelector", each) for each in objects)
        and all(_holds(each["expression"], attempt) for each in settings.get("matchConditions", ()))
    )


def _holds(source: str, attempt: Attempt) -> bool:
    seen = {"object": attempt.obj, "oldObject": attempt.old, "request": attempt.as_request(attempt.kind)}
    try:
        return cel.compiled(source).evaluate(seen) is True
    except (cel.EvaluationError, cel.UnsupportedError) as error:
        raise NotModelledError(f"the match condition {source!r}: {error}") from None
