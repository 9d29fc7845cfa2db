"""The service account that the kubelet mounts into a pod."""

import os
from pathlib import Path

from reconcilekit.client.connection.endpoint import Endpoint, parse_server
from reconcilekit.client.connection.proxy import choose_proxy

ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_ORIGIN = "the pod's service account"


def pod_namespace() -> str | None:
    """The namespace of the pod that this process runs in, or None outside a pod."""
    try:
        return (ACCOUNT_FOLDER / "namespace").read_text(encoding="utf-8").strip() or None
    except OSError:
        return None


def in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST") and os.environ.get("KUBERNETES_SERVICE_PORT"))


def service_account() -> Endpoint | None:
    if not in_pod() or not (ACCOUNT_FOLDER / "token").exists():
        return None
    host, port = os.environ["KUBERNETES_SERVICE_HOST"].strip("[]"), os.environ["KUBERNETES_SERVICE_PORT"]
    server = parse_server(f"[{host}]:{port}" if ":" in host else f"{host}:{port}", origin=_ORIGIN)
    authority = ACCOUNT_FOLDER / "ca.crt"
    return Endpoint(
        origin=_ORIGIN,
        server=server,
        authority=authority if authority.exists() else None,
        token_file=ACCOUNT_FOLDER / "token",
        proxy=choose_proxy(server, origin=_ORIGIN),
    )
