"""The one Event that the controller records."""

from collections.abc import Iterable
from typing import Literal

import attrs

from reconcilekit.controllers.nodeclass.api import EC2NodeClass

_NAMES_SHOWN = 5


@attrs.frozen(kw_only=True)
class Event:
    """What to record on a node class."""

    involved_object: EC2NodeClass
    type: Literal["Normal", "Warning"]
    reason: str
    message: str


def waiting_on_node_claim_termination_event(node_class: EC2NodeClass, names: Iterable[str], /) -> Event:
    """Says which claims keep a class from being deleted."""
    ordered = sorted(names)
    others = f" and {len(ordered) - _NAMES_SHOWN} other(s)" if len(ordered) > _NAMES_SHOWN else ""
    return Event(
        involved_object=node_class,
        type="Normal",
        reason="WaitingOnNodeClaimTermination",
        message=f"Waiting on NodeClaim termination for {', '.join(ordered[:_NAMES_SHOWN])}{others}",
    )
