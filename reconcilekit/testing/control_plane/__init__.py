"""A real kube-apiserver and etcd on this machine, with no Docker and no cluster."""

from reconcilekit.testing.control_plane.errors import ControlPlaneError
from reconcilekit.testing.control_plane.plane import ControlPlane

__all__ = ["ControlPlane", "ControlPlaneError"]
