"""The metadata that every object has, and the other types that all API groups share."""

from datetime import datetime
from typing import Any

from reconcilekit.model.base import Model
from reconcilekit.model.declaration import model
from reconcilekit.model.fields import field
from reconcilekit.model.location import root_of

CONDITION_REASON = r"^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"
LONGEST_CONDITION_MESSAGE = 32768


@model
class OwnerReference(Model):
    """Points from an object to one that it belongs to."""

    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool | None = None
    block_owner_deletion: bool | None = None


@model
class ManagedFieldsEntry(Model):
    """The fields that one field manager has set."""

    manager: str = ""
    operation: str = ""
    api_version: str = ""
    time: datetime | None = None
    fields_type: str = ""
    fields_v1: dict[str, Any] = field(factory=dict)
    subresource: str = ""


@model
class ObjectMeta(Model):
    """An object's name, labels, owners and life cycle."""

    name: str = ""
    namespace: str = ""
    generate_name: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = field(factory=dict)
    annotations: dict[str, str] = field(factory=dict)
    owner_references: list[OwnerReference] = field(factory=list)
    finalizers: list[str] = field(factory=list)
    managed_fields: list[ManagedFieldsEntry] = field(factory=list, repr=False)

    def _show(self, name: str, kind: str = "") -> str | None:
        text = super()._show(name)
        if name != "annotations" or text is None or not text.startswith("{"):
            return text
        # kubectl, kopf and others copy the whole object into an annotation, its hidden fields included.
        is_secret = (kind or (self._location and root_of(self._location).name)) == "Secret"
        hidden = [key for key, value in self.annotations.items() if is_secret or str(value).startswith('{"')]
        return repr(self.annotations | dict.fromkeys(hidden, "<hidden>"))


@model
class LabelSelectorRequirement(Model):
    """One test of a label: `In`, `NotIn`, `Exists` or `DoesNotExist`."""

    key: str
    operator: str
    values: list[str] = field(factory=list)


@model
class LabelSelector(Model):
    """Labels and tests that an object must all satisfy. An empty one selects everything."""

    match_labels: dict[str, str] = field(factory=dict)
    match_expressions: list[LabelSelectorRequirement] = field(factory=list)


@model
class Condition(Model):
    """One aspect of an object's state."""

    type: str = field(max_length=316)
    status: str = field(schema={"enum": ["True", "False", "Unknown"]})
    reason: str = field(default="", required=True, min_length=1, max_length=1024, pattern=CONDITION_REASON)
    message: str = field(default="", required=True, max_length=LONGEST_CONDITION_MESSAGE)
    last_transition_time: datetime | None = field(default=None, required=True)
    observed_generation: int | None = field(default=None, minimum=0)
