"""Providers' objects, whose kinds are known only from a reference."""

from reconcilekit.controllers.machine.providers.references import (
    ObjectTracker,
    clone_template,
    delete,
    failures_from,
    generate_template,
    get,
    get_object_reference,
    is_initialized,
    is_ready,
)

__all__ = [
    "ObjectTracker",
    "clone_template",
    "delete",
    "failures_from",
    "generate_template",
    "get",
    "get_object_reference",
    "is_initialized",
    "is_ready",
]
