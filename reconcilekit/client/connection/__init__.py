"""From a kubeconfig, a service account or kubernetes-asyncio to an endpoint with live credentials."""
