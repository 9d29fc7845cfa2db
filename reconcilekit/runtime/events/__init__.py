"""Kubernetes Events: recorded without waiting, folded when they repeat, and written in the background."""
