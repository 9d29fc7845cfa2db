"""Karpenter's labels, annotations, taints and conditions. They are shared so that either can take over."""

FINALIZER = "karpenter.sh/termination"

HOSTNAME = "kubernetes.io/hostname"
REGISTERED_LABEL = "karpenter.sh/registered"
INITIALIZED_LABEL = "karpenter.sh/initialized"
ONCE_INITIALIZED = {REGISTERED_LABEL: "true", INITIALIZED_LABEL: "true"}
DO_NOT_SYNC_TAINTS = "karpenter.sh/do-not-sync-taints"
NO_LOAD_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
DEADLINE = "karpenter.sh/nodeclaim-termination-timestamp"

UNREGISTERED = "karpenter.sh/unregistered"
DISRUPTED = "karpenter.sh/disrupted"
NOT_READY = "node.kubernetes.io/not-ready"

READY = "Ready"
NODE_CLASS_READY = "NodeClassReady"
VALIDATION_SUCCEEDED = "ValidationSucceeded"
REGISTERED = "Registered"
DRAINED = "Drained"
VOLUMES_DETACHED = "VolumesDetached"
INSTANCE_TERMINATING = "InstanceTerminating"
DISRUPTION_REASON = "DisruptionReason"


def class_label(group: str, kind: str) -> str:
    """The key whose value names a node's class."""
    return f"{group}/{kind.lower()}"
