"""The decisions, as pure functions of objects and a time. Nothing here reads a cluster or a clock."""
