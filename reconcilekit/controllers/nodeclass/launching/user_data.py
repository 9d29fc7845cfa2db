"""The user data that makes an instance join its cluster, for each family of images."""

import email
import hashlib
import re
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import yaml

from reconcilekit.controllers.disruption.api import Taint
from reconcilekit.controllers.nodeclass.api import EC2NodeClassSpec
from reconcilekit.controllers.nodes import LaunchError
from reconcilekit.extras import needing_extra

MOST_BYTES = 16_384
_NODE_CONFIG, _SHELL = "application/node.eks.aws", 'text/x-shellscript; charset="utf-8"'
_KUBERNETES_KEY = re.compile(r"(.*\.)?(kubernetes|k8s)\.io/.*")
_FOR_KUBELETS = re.compile(
    r"(.*\.)?(node|kubelet)\.kubernetes\.io/.*|kubernetes\.io/(hostname|arch|os)"
    r"|beta\.kubernetes\.io/(arch|os|instance-type)|(topology|failure-domain\.beta)\.kubernetes\.io/(zone|region)"
)
# Each setting of `spec.kubelet`, as the kubelet's flag and as Bottlerocket's key.
_SETTINGS = {
    "maxPods": ("max-pods", "max-pods"),
    "podsPerCore": ("pods-per-core", None),
    "systemReserved": ("system-reserved", "system-reserved"),
    "kubeReserved": ("kube-reserved", "kube-reserved"),
    "evictionHard": ("eviction-hard", "eviction-hard"),
    "evictionSoft": ("eviction-soft", "eviction-soft"),
    "evictionSoftGracePeriod": ("eviction-soft-grace-period", "eviction-soft-grace-period"),
    "evictionMaxPodGracePeriod": ("eviction-max-pod-grace-period", "eviction-max-pod-grace-period"),
    "imageGCHighThresholdPercent": ("image-gc-high-threshold", "image-gc-high-threshold-percent"),
    "imageGCLowThresholdPercent": ("image-gc-low-threshold", "image-gc-low-threshold-percent"),
    "cpuCFSQuota": ("cpu-cfs-quota", "cpu-cfs-quota-enforced"),
}


@attrs.frozen(kw_only=True)
class Joining:
    """What a node must be told. With the defaults, the user data is as short as any node's can be."""

    cluster_name: str = ""
    endpoint: str = ""
    certificate: str = ""
    """In base64, as EKS gives it."""
    cidr: str = ""
    labels: Mapping[str, str] = attrs.Factory(dict)
    taints: Sequence[Taint] = ()
    max_pods: int = 0

    @property
    def kubelet_labels(self) -> dict[str, str]:
        """A kubelet that is given one of Kubernetes' other labels refuses to start."""
        return {
            key: value
            for key, value in sorted(self.labels.items())
            if not _KUBERNETES_KEY.fullmatch(key) or _FOR_KUBELETS.fullmatch(key)
        }


def user_data(spec: EC2NodeClassSpec, joining: Joining) -> bytes:
    """Before base64. What EC2 or the node would refuse raises `LaunchError`."""
    own = spec.user_data or ""
    if spec.family != "custom":
        family = "windows" if spec.family.startswith("windows") else spec.family
        build = {"al2023": _al2023, "al2": _al2, "bottlerocket": _bottlerocket, "windows": _windows}.get(
            family
        )
        if build is None:
            raise LaunchError("UnsupportedNodeClass", f"there is no user data for the family {spec.family!r}")
        kubelet = (spec.kubelet or {}) | {"maxPods": joining.max_pods}
        own = build(
            own.removeprefix("\ufeff").replace("\r\n", "\n"),
            joining,
            kubelet,
            spec.instance_store_policy == "RAID0",
        )
    if len(data := own.encode()) > MOST_BYTES:
        message = f"the user data comes to {len(data)} bytes, and EC2 takes {MOST_BYTES}"
        raise LaunchError("UserDataSizeLimitExceeded", message)
    return data


def _flag(name: str, value: object) -> str:
    if isinstance(value, dict):
        joint = "<" if name in ("eviction-hard", "eviction-soft") else "="
        value = ",".join(f"{key}{joint}{item}" for key, item in sorted(value.items()))
    text = str(value).lower() if isinstance(value, bool) else str(value)
    # The bootstrap scripts split these again, so no quoting could keep such a character as text.
    if not re.fullmatch(r"[A-Za-z0-9_.,:=<%/+-]*", text):
        raise LaunchError(
            "InvalidUserData", f"the kubelet's --{name} has a character that cannot be passed on"
        )
    return f'--{name}="{text}"'


def _kubelet_flags(joining: Joining, kubelet: dict[str, Any]) -> str:
    taints = [
        f"{one.key}={one.value}:{one.effect}" if one.value else f"{one.key}:{one.effect}"
        for one in joining.taints
    ]
    flags = {"node-labels": joining.kubelet_labels, "register-with-taints": ",".join(taints)}
    flags |= {flag: kubelet[setting] for setting, (flag, _) in _SETTINGS.items() if setting in kubelet}
    return " ".join(_flag(name, value) for name, value in flags.items() if value not in ("", {}))


def _part(content_type: str, body: str) -> str:
    return f"Content-Type: {content_type}\n\n{body}"


def _own_parts(own: str, *, knows_node_config: bool) -> list[str]:
    if not (text := own.lstrip()):
        return []
    if text.lower().startswith(("mime-version:", "content-type:")):
        message = email.message_from_string(text)
        if message.defects:
            raise LaunchError(
                "InvalidUserData", f"spec.userData is not valid MIME: {type(message.defects[0]).__name__}"
            )
        if not (boundary := message.get_boundary()):
            return [text]
        # Split as text, so that each part stays as its author wrote it.
        return re.split(rf"\n--{re.escape(boundary)}(?:--)?[ \t]*(?:\n|\Z)", text)[1:-1]
    if text.startswith("#cloud-config"):
        return [_part("text/cloud-config", text)]
    is_node_config = knows_node_config and not text.startswith("#!") and "node.eks.aws/" in text
    return [_part(_NODE_CONFIG, own) if is_node_config else _part(_SHELL, text)]


def _mime(parts: Sequence[str]) -> str:
    # No part can hold its own hash, and equal parts must give equal data, which names the launch template.
    boundary = hashlib.sha256("".join(parts).encode()).hexdigest()[:24]
    body = "".join(f"\n--{boundary}\n{part}" for part in parts)
    return (
        f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="{boundary}"\n{body}\n--{boundary}--\n'
    )


def _al2023(own: str, joining: Joining, kubelet: dict[str, Any], raid: bool) -> str:
    cluster = {"name": joining.cluster_name, "apiServerEndpoint": joining.endpoint}
    cluster |= {"certificateAuthority": joining.certificate, "cidr": joining.cidr}
    taints = [
        {"key": one.key, "effect": one.effect} | ({"value": one.value} if one.value else {})
        for one in joining.taints
    ]
    flags = [_flag("node-labels", joining.kubelet_labels)] if joining.kubelet_labels else []
    spec: dict[str, Any] = {
        "cluster": cluster,
        "kubelet": {"config": kubelet | {"registerWithTaints": taints}, "flags": flags},
    }
    if raid:
        spec["instance"] = {"localStorage": {"strategy": "RAID0"}}
    config = yaml.safe_dump(
        {"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec}, width=2**20
    )
    return _mime([*_own_parts(own, knows_node_config=True), _part(_NODE_CONFIG, config)])


def _al2(own: str, joining: Joining, kubelet: dict[str, Any], raid: bool) -> str:
    words = ["/etc/eks/bootstrap.sh", joining.cluster_name, "--apiserver-endpoint", joining.endpoint]
    words += ["--b64-cluster-ca", joining.certificate, "--use-max-pods", "false"]
    for address in kubelet.get("clusterDNS", [])[:1]:
        words += ["--dns-cluster-ip", address, *(["--ip-family", "ipv6"] if ":" in address else [])]
    words += [
        "--kubelet-extra-args",
        _kubelet_flags(joining, kubelet),
        *(["--local-disks", "raid0"] if raid else []),
    ]
    script = f"#!/bin/bash -xe\n{shlex.join(words)}\n"
    return _mime([*_own_parts(own, knows_node_config=False), _part(_SHELL, script)])


def _windows(own: str, joining: Joining, kubelet: dict[str, Any], raid: bool) -> str:
    arguments = {"EKSClusterName": joining.cluster_name, "APIServerEndpoint": joining.endpoint}
    arguments |= {
        "Base64ClusterCA": joining.certificate,
        "KubeletExtraArgs": _kubelet_flags(joining, kubelet),
    }
    if addresses := kubelet.get("clusterDNS"):
        arguments["DNSClusterIP"] = addresses[0]
    # PowerShell takes the typographic single quotes for quotes too.
    quoted = {name: re.sub("(['\u2018-\u201b])", r"\1\1", value) for name, value in arguments.items()}
    call = " ".join(f"-{name} '{value}'" for name, value in quoted.items())
    return f'<powershell>\n{own}\n& "$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1" {call}\n</powershell>'


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(table := parent.setdefault(key, {}), dict):
        raise LaunchError("InvalidUserData", f"{key} in spec.userData must be a table")
    return table


def _bottlerocket(own: str, joining: Joining, kubelet: dict[str, Any], raid: bool) -> str:
    with needing_extra("aws"):
        import tomli_w
    try:
        document = tomllib.loads(own)
    except tomllib.TOMLDecodeError as error:
        raise LaunchError("InvalidUserData", f"spec.userData is not valid TOML: {error}") from None
    settings = _table(document, "settings")
    ours = _table(settings, "kubernetes")
    ours |= {
        "cluster-name": joining.cluster_name,
        "api-server": joining.endpoint,
        "cluster-certificate": joining.certificate,
    }
    for setting, (_, key) in _SETTINGS.items():
        if key and setting in kubelet:
            ours[key] = str(kubelet[setting]) if key.endswith("-percent") else kubelet[setting]
    if addresses := kubelet.get("clusterDNS"):
        ours["cluster-dns-ip"] = addresses[0]
    _table(ours, "node-labels").update(joining.kubelet_labels)
    ours["node-taints"] = {}
    for taint in joining.taints:
        ours["node-taints"].setdefault(taint.key, []).append(f"{taint.value or ''}:{taint.effect}")
    if raid:
        tool = ["apiclient", "ephemeral-storage"]
        commands = [
            [*tool, "init"],
            [*tool, "bind", "--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"],
        ]
        mounting = {"commands": commands, "mode": "always", "essential": True}
        _table(settings, "bootstrap-commands")["000-mount-instance-storage"] = mounting
    return tomli_w.dumps(document)
