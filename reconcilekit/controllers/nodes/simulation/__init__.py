"""A cloud, its kubelets and a scheduler, played on a bare API server."""
