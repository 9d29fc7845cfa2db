"""The order in which configuration is looked for. YAML is imported only if a kubeconfig is read."""

import os
from pathlib import Path

from reconcilekit.client.connection.config import Config
from reconcilekit.client.connection.embedded import endpoint_of
from reconcilekit.client.connection.endpoint import Endpoint
from reconcilekit.client.connection.in_cluster import in_pod, service_account
from reconcilekit.client.connection.secrecy import shown_kubeconfig_name
from reconcilekit.client.errors import ConfigError


def load_endpoint(config: Config) -> Endpoint:
    if config._embedded is not None:
        return endpoint_of(config._embedded)
    named = config.kubeconfig or config.context or config._text is not None or os.environ.get("KUBECONFIG")
    if not named and (account := service_account()):
        return account

    from reconcilekit.client.connection import kubeconfig

    if config._text is not None:
        return kubeconfig.from_text(config._text, config.context, trusted=config._trusted)
    return kubeconfig.from_files(_files(config), config.context)


def _files(config: Config) -> list[Path]:
    if config.kubeconfig:
        return [Path(config.kubeconfig).expanduser()]
    if listed := os.environ.get("KUBECONFIG"):
        if paths := [Path(name) for name in listed.split(os.pathsep) if name and os.access(name, os.F_OK)]:
            return paths
        shown = shown_kubeconfig_name(listed)
        raise ConfigError(f"no kubeconfig: no file in KUBECONFIG={shown} exists; correct or unset it")
    # A container's user may have no home folder, for which Path.home() raises.
    default = os.path.expanduser("~/.kube/config")  # noqa: PTH111
    if os.access(default, os.F_OK):
        return [Path(default)]
    if config.context:
        rest = f"the context {config.context!r} needs one; set KUBECONFIG, or name no context"
    elif in_pod():
        rest = "this pod has no service account token; set automountServiceAccountToken: true, or KUBECONFIG"
    else:
        rest = "this is not a pod; set KUBECONFIG, or name a file with --kubeconfig or Config(kubeconfig=...)"
    raise ConfigError(f"no kubeconfig: KUBECONFIG is not set, {default} does not exist, and {rest}")
