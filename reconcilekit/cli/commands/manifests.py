"""`reconcilekit manifests`: everything comes from what `setup` registers, so nothing can be forgotten in YAML."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from reconcilekit.cli.errors import CommandError
from reconcilekit.cli.kinds import check_conversion, crds_of, own_kinds, used_kinds
from reconcilekit.cli.loading import load_operator, webhooks_of, without_a_cluster
from reconcilekit.cli.manifests.dry_run import check_no_stub, dry_run
from reconcilekit.cli.manifests.helm import RELEASE_NAMESPACE, by_file, chart
from reconcilekit.cli.manifests.monitoring import DASHBOARD_NOTE, alert_rules, dashboard, monitoring_documents
from reconcilekit.cli.manifests.rbac import rbac
from reconcilekit.cli.manifests.webhook_service import WebhookService
from reconcilekit.cli.manifests.workload import Installation, deployment, metrics_service
from reconcilekit.cli.output import check_replaceable, write, write_folder
from reconcilekit.kube_yaml import dump_all
from reconcilekit.model import Json, definition_of
from reconcilekit.runtime import Operator
from reconcilekit.webhook import WebhookServer

_HEADING = "# Made by `reconcilekit manifests`."
_IN_EVERY_CLUSTER = ("default", "kube-node-lease", "kube-public", "kube-system")


@without_a_cluster()
def run(options: argparse.Namespace) -> None:
    _check_options(options)
    operator, module = load_operator(options.target)
    name = _label("--name", options.name or operator.name, longest=55)  # Room for the suffix -webhook.
    namespace = _label("--namespace", options.namespace or f"{name}-system", longest=63)
    where = Installation(name, RELEASE_NAMESPACE if options.format == "helm" else namespace)
    if options.format == "grafana":
        check_replaceable(options.output, lambda old: DASHBOARD_NOTE.encode() in old)
        write(dashboard(where), options.output)
        return
    if options.format == "prometheus":
        _write_file([alert_rules(where)], options.output)
        return
    documents = list(_documents(operator, module, where, options))
    check_no_stub(repr(documents))
    monitoring = monitoring_documents(where)
    if options.format == "helm":
        files = chart(where, documents, monitoring, is_monitored=options.monitoring)
        write_folder(files, options.output, _HEADING)
    elif options.format == "kustomize":
        write_folder(
            _kustomization(documents, monitoring if options.monitoring else []), options.output, _HEADING
        )
    else:
        _write_file(documents + (monitoring if options.monitoring else []), options.output)


def _check_options(options: argparse.Namespace) -> None:
    if options.image is None and options.format not in ("grafana", "prometheus"):
        raise CommandError("name the operator's image with --image")
    if options.replicas < 0 or not re.fullmatch(r"\S+", "-" if options.image is None else options.image):
        raise CommandError("--replicas cannot be negative, and --image cannot be empty or hold a space")
    if options.format in ("helm", "kustomize") and (not options.output or options.output.is_file()):
        raise CommandError(f"--format {options.format} writes a folder; name one with --output")
    if options.format == "helm" and options.namespace:
        raise CommandError("a chart installs in any namespace; give --namespace to `helm install` instead")


def _write_file(documents: list[Json], file: Path | None) -> None:
    check_replaceable(file, lambda old: _HEADING.encode() in old)
    write(f"{_HEADING}\n{dump_all(documents)}", file)


def _kustomization(documents: list[Json], monitoring: list[Json]) -> dict[str, str]:
    groups = {**dict(by_file(documents)), "monitoring": monitoring}
    files = {f"{name}.yaml": dump_all(group) for name, group in groups.items() if group}
    index = {
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "resources": list(files),
    }
    return files | {"kustomization.yaml": dump_all([index])}


def _documents(
    operator: Operator, module: ModuleType, where: Installation, options: argparse.Namespace
) -> Iterator[Any]:
    arguments = _arguments(operator, where.name, options.operator_flags)
    if options.own_certificate:
        arguments += [
            f"--webhook-service={where.namespace}/{where.webhook_name}",
            f"--webhook-configuration={where.configuration_name}",
        ]
    manager = dry_run(operator, arguments)
    kinds, webhooks = used_kinds(manager, module), webhooks_of(manager)
    own = [] if options.no_crds else own_kinds(kinds, operator.groups)
    if others := sorted({definition_of(cls).gvk.group_kind for cls in kinds if cls not in own}):
        _note(
            f"install the CRDs of {', '.join(others)} yourself; "
            "the output has only those of your own models in the Operator's groups"
        )
    if webhooks and options.own_certificate:
        _note("install reconcilekit with its `webhook` extra in the image, to make the certificate")
    elif webhooks and WebhookServer.of(manager)._settings.service:
        raise CommandError(
            "the operator makes its own webhook certificate; pass --own-certificate to grant it that"
        )
    crds, service = (
        crds_of(own),
        WebhookService(where, webhooks, options.ca_bundle, is_own=options.own_certificate),
    )
    for crd in crds:
        service.add_conversion(crd)
        check_conversion(crd)
    for name in sorted(webhooks.conversions.keys() - {crd["metadata"]["name"] for crd in crds}):
        _note(f"point the conversion of {name} at /convert of the Service {service.name}")

    if not options.namespace and options.format != "helm":
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": where.namespace}}
    yield from crds
    grants = list(rbac(where, manager.describe().permissions(own_namespace=where.namespace)))
    namespaces = {grant["metadata"].get("namespace", where.namespace) for grant in grants}
    if absent := sorted(namespaces - {where.namespace, *_IN_EVERY_CLUSTER}):
        _note(f"the output has Roles in these namespaces, which must exist first: {', '.join(absent)}")
    yield from grants
    if manager.metrics_address:
        yield metrics_service(where)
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
