"""The Common Expression Language as Kubernetes has it. It needs the `testing` or the `machine` extra."""
