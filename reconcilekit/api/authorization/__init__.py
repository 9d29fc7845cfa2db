"""The authorization.k8s.io API group."""
