"""Decisions, as pure functions of objects and a time."""
