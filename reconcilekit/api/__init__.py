"""The stable built-in kinds of Kubernetes, one module for each group and version: `api.apps.v1`."""
