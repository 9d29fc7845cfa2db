"""Kubernetes Events: recorded without waiting, folded when they repeat, and written in the background."""

from reconcilekit.runtime.events.recorder import EventRecorder, dry_run_events

__all__ = ["EventRecorder", "dry_run_events"]
