"""`reconcilekit manifests`: everything comes from what `setup` registers, so nothing can be forgotten in YAML."""

import argparse
import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from reconcilekit.cli.errors import CommandError
from reconcilekit.cli.kinds import check_conversion, crds_of, own_kinds, used_kinds
from reconcilekit.cli.loading import load_operator, webhooks_of, without_a_cluster
from reconcilekit.cli.manifests.dry_run import check_no_stub, dry_run
from reconcilekit.cli.manifests.rbac import rbac
from reconcilekit.cli.manifests.webhook_service import WebhookService
from reconcilekit.cli.manifests.workload import Installation, deployment
from reconcilekit.cli.output import check_replaceable, write
from reconcilekit.kube_yaml import dump_all
from reconcilekit.model import definition_of
from reconcilekit.runtime import Operator

_HEADING = "# Made by `reconcilekit manifests`."


@without_a_cluster()
def run(options: argparse.Namespace) -> None:
    if options.replicas < 0 or not re.fullmatch(r"\S+", options.image):
        raise CommandError("--replicas cannot be negative, and --image cannot be empty or hold a space")
    check_replaceable(options.output, lambda old: _HEADING.encode() in old)
    operator, module = load_operator(options.target)
    name = _label("--name", options.name or operator.name, longest=55)  # Room for the suffix -webhook.
    namespace = _label("--namespace", options.namespace or f"{name}-system", longest=63)
    text = dump_all(_documents(operator, module, Installation(name, namespace), options))
    check_no_stub(text)
    write(f"{_HEADING}\n{text}", options.output)


def _documents(
    operator: Operator, module: ModuleType, where: Installation, options: argparse.Namespace
) -> Iterator[Any]:
    arguments = _arguments(operator, where.name, options.operator_flags)
    manager = dry_run(operator, arguments)
    kinds, webhooks = used_kinds(manager, module), webhooks_of(manager)
    own = [] if options.no_crds else own_kinds(kinds, operator.groups)
    if others := sorted({definition_of(cls).gvk.group_kind for cls in kinds if cls not in own}):
        _note(
            f"install the CRDs of {', '.join(others)} yourself; "
            "the output has only those of your own models in the Operator's groups"
        )
    crds, service = crds_of(own), WebhookService(where, webhooks, options.ca_bundle)
    for crd in crds:
        service.add_conversion(crd)
        check_conversion(crd)
    for name in sorted(webhooks.conversions.keys() - {crd["metadata"]["name"] for crd in crds}):
        _note(f"point the conversion of {name} at /convert of the Service {where.namespace}/{service.name}")

    if not options.namespace:
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": where.namespace}}
    yield from crds
    yield from rbac(where, manager.describe().permissions(own_namespace=where.namespace))
    yield deployment(where, manager, image=options.image, arguments=arguments, replicas=options.replicas)
    if webhooks:
        yield from service.documents()


def _arguments(operator: Operator, name: str, given: list[str]) -> list[str]:
    """The operator's flags, after those of ours that they leave open."""
    flags = operator.parse_flags(given)
    if flags.kubeconfig or flags.context:
        raise CommandError("a Pod uses its ServiceAccount; leave out --kubeconfig and --context")
    ours = {
        "leader_elect": "--leader-elect",
        "leader_election_id": f"--leader-election-id={name}",
        "health_probe_bind_address": "--health-probe-bind-address=:8081",
        "metrics_bind_address": "--metrics-bind-address=:8080",
    }
    return [flag for setting, flag in ours.items() if not getattr(flags, setting)] + given


def _label(flag: str, text: str, *, longest: int) -> str:
    if len(text) > longest or not re.fullmatch(r"[a-z]([a-z0-9-]*[a-z0-9])?", text):
        raise CommandError(
            f"{text!r} will not do; pass {flag} with up to {longest} lower-case letters, digits and dashes, "
            "beginning with a letter"
        )
    return text


def _note(text: str) -> None:
    print(f"note: {text}", file=sys.stderr)
