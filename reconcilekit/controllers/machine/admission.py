"""Defaults and validation, for a webhook. The reconcilers apply them too, so none is needed."""

from reconcilekit.controllers.machine.rules.admission import default, validate

__all__ = ["default", "validate"]
