"""Kubernetes Events: recorded without waiting, folded when they repeat, and written in the background."""

from reconcilekit.runtime.events.recorder import EventRecorder

__all__ = ["EventRecorder"]
