"""The authentication.k8s.io API group."""
