"""The command line. Each command is imported only when it is chosen, since some need extras."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from reconcilekit.cli.errors import CommandError
from reconcilekit.extras import needing_extra

_OVERVIEW = """From a model to a deployed Kubernetes operator.

  reconcilekit init shop && cd shop
  reconcilekit dev shop.operator:operator
  reconcilekit manifests shop.operator:operator --image registry.example.com/shop:1 | kubectl apply -f -"""
_OPERATOR = "an Operator, such as shop.operator:operator or my_operator.py:operator"
_FLAGS = "Flags after `--` are the operator's own."


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    words, operator_flags = list(sys.argv[1:] if arguments is None else arguments), []
    if "--" in words and words[0] in ("dev", "manifests"):
        split = words.index("--")
        words, operator_flags = words[:split], words[split + 1 :]
    parser = _parser()
    options, unknown = parser.parse_known_args(words, argparse.Namespace(operator_flags=operator_flags))
    if unknown:
        hint = "; the operator's own flags go after --" if options.command in ("dev", "manifests") else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    try:
        _run(options)
    except (CommandError, OSError) as error:
        print(f"reconcilekit {options.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _run(options: argparse.Namespace) -> None:
    name = {"import": "import_crds", "control-plane": "control_plane"}.get(options.command, options.command)
    try:
        with needing_extra("cli"):
            module = importlib.import_module(f"reconcilekit.cli.commands.{name}")
    except ModuleNotFoundError as error:
        raise CommandError(str(error)) from None
    module.run(options)


def _parser() -> argparse.ArgumentParser:
    as_written = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(prog="reconcilekit", description=_OVERVIEW, formatter_class=as_written)
    parser.add_argument("--version", action="version", version=version("reconcilekit"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, details: str, *examples: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.\n\n{details}",
            epilog="examples:" + "".join(f"\n  reconcilekit {name} {example}" for example in examples),
            formatter_class=as_written,
            allow_abbrev=False,
        )

    def output(one: argparse.ArgumentParser) -> None:
        one.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: standard output")

    def cluster(one: argparse.ArgumentParser) -> None:
        one.add_argument("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, then ~/.kube/config")
        one.add_argument("--context", metavar="NAME", help="default: the kubeconfig's current context")

    def plane(one: argparse.ArgumentParser) -> None:
        one.add_argument(
            "--crd",
            action="append",
            default=[],
            metavar="PATH",
            help="a file or folder of CRDs; may be repeated",
        )
        one.add_argument(
            "--controller-manager",
            action="store_true",
            help="also collect garbage, and give Deployments Pods",
        )

    one = command(
        "init",
        "start a project",
        "Makes the folder NAME, with a kind, a reconciler, tests, a Dockerfile and a README.",
        "shop",
        "shop-operator --kind Storefront --group shop.example.org",
    )
    one.add_argument("name", metavar="NAME", help="lower-case letters, digits and dashes")
    one.add_argument("--kind", default="Greeting", help="default: %(default)s")
    one.add_argument("--group", help="the kind's API group; default: NAME.example.com")
    one.add_argument(
        "--source",
        metavar="URL",
        help="where the project gets reconcilekit; default: where this one came from",
    )

    one = command(
        "crd",
        "write CRDs for the models of a module",
        "Classes of one group and kind become the versions of one CRD. It is stored as the class\n"
        "that has the kind's name, or else as the first.",
        "shop.api -o config/crds.yaml",
        "shop.api -o config/crds.yaml --check",
    )
    one.add_argument("modules", nargs="+", metavar="MODULE", help="such as shop.api, or api.py")
    one.add_argument(
        "--group",
        action="append",
        default=[],
        help="an API group whose CRDs are yours; may be repeated; default: the only one of the models",
    )
    one.add_argument(
        "--conversion-service",
        metavar="NAMESPACE/NAME",
        help="the Service of the webhook that converts between versions that differ",
    )
    output(one)
    one.add_argument("--check", action="store_true", help="write nothing, and fail if FILE is out of date")

    one = command(
        "import",
        "write typed models for anybody's CRDs",
        "A file is YAML or JSON, with one document, several, or a List.",
        "cert-manager.crds.yaml -o shop/cert_manager.py",
        "--from-cluster cert-manager.io -o shop/cert_manager.py",
    )
    one.add_argument("files", nargs="*", metavar="FILE", help="a file of CRDs, or a folder of them")
    one.add_argument(
        "--from-cluster",
        nargs="*",
        metavar="NAME",
        help="read these CRDs or API groups (default: all) instead",
    )
    cluster(one)
    one.add_argument("--no-descriptions", action="store_true", help="leave out the docstrings")
    output(one)

    one = command(
        "manifests",
        "write all that deploys an operator",
        "CRDs, a ServiceAccount, its RBAC, a Deployment and webhook configurations. setup is called,\n"
        "but no cluster or outside system is asked. Declare what cannot be derived with\n"
        f"manager.permit(). {_FLAGS}",
        "shop.operator:operator --image registry.example.com/shop:1 | kubectl apply -f -",
        "shop.operator:operator --image registry.example.com/shop:1 --format helm -o chart",
        "shop.operator:operator --image shop:1 -- --namespace team-a --shards 8",
    )
    one.add_argument("target", metavar="MODULE:operator", help=_OPERATOR)
    one.add_argument("--image", help="an image whose entry point runs the operator, as a numeric USER")
    one.add_argument(
        "--format",
        choices=["yaml", "helm", "kustomize", "grafana", "prometheus"],
        default="yaml",
        help="helm and kustomize write the folder named by --output; "
        "grafana and prometheus write only the dashboard or the alert rules; default: %(default)s",
    )
    one.add_argument(
        "--monitoring",
        action="store_true",
        help="add a ServiceMonitor, a PrometheusRule and the dashboard's ConfigMap",
    )
    one.add_argument("--name", help="of everything made; default: the Operator's name")
    one.add_argument("--namespace", help="an existing one to deploy to; default: a new NAME-system")
    one.add_argument("--replicas", type=int, default=2, metavar="N", help="default: %(default)s")
    one.add_argument("--no-crds", action="store_true", help="leave out the CRDs")
    certificate = one.add_mutually_exclusive_group()
    certificate.add_argument(
        "--own-certificate",
        action="store_true",
        help="have the operator make and rotate its webhook certificate",
    )
    certificate.add_argument(
        "--ca-bundle",
        type=Path,
        metavar="FILE",
        help="the CA of a webhook certificate that you put in the Secret NAME-webhook; default: use cert-manager",
    )
    output(one)

    one = command(
        "migrate",
        "rewrite a cluster's objects in their CRD's storage version",
        "It then trims the CRD's storedVersions, so that its older versions can be removed.",
        "shops.example.com --context production",
    )
    one.add_argument("crds", nargs="+", metavar="CRD", help="the name of a CRD, such as shops.example.com")
    cluster(one)

    one = command(
        "dev",
        "run an operator on a local control plane, and restart it on each edit",
        "Installs its CRDs and webhooks, and prints a kubectl command. Your own cluster is never used.\n"
        f"Ctrl-C removes everything.\n{_FLAGS}",
        "shop.operator:operator",
        "shop.operator:operator --crd third-party/ -- --log-level debug",
    )
    one.add_argument("target", metavar="MODULE:operator", help=f"{_OPERATOR}; or a setup function")
    plane(one)

    one = command(
        "control-plane",
        "run a local Kubernetes API server until Ctrl-C",
        "A real kube-apiserver and etcd on 127.0.0.1, with no Docker and no nodes. The first start\n"
        "installs them from conda-forge into your cache folder.",
        "--crd config/crds.yaml",
    )
    plane(one)
    return parser
