"""`reconcilekit import`."""

import argparse
import asyncio
from typing import Any

from reconcilekit.cli.errors import CommandError
from reconcilekit.cli.output import check_replaceable, write
from reconcilekit.client import ApiError, Config, ConfigError, Reader, TransportError
from reconcilekit.codegen import models_from_crds, read_crds
from reconcilekit.codegen.from_crds import SUMMARY
from reconcilekit.model import GroupVersionKind

_CRD = GroupVersionKind("apiextensions.k8s.io", "v1", "CustomResourceDefinition")


def run(options: argparse.Namespace) -> None:
    if bool(options.files) == (options.from_cluster is not None):
        raise CommandError("name either files of CRDs, or --from-cluster")
    check_replaceable(options.output, lambda old: SUMMARY.encode() in old)
    try:
        if options.files:
            crds = [crd for file in options.files for crd in read_crds(file)]
        else:
            config = Config(kubeconfig=options.kubeconfig, context=options.context)
            crds = asyncio.run(_from_cluster(config, options.from_cluster))
        distinct = [crd for index, crd in enumerate(crds) if crd not in crds[:index]]
        source = models_from_crds(distinct, descriptions=not options.no_descriptions)
    except (ApiError, ConfigError, TransportError, ValueError) as error:
        raise CommandError(str(error)) from None
    write(source, options.output)


async def _from_cluster(config: Config, wanted: list[str]) -> list[dict[str, Any]]:
    async with Reader(config) as reader:
        crds = await reader.list(_CRD)
    known = {name for crd in crds for name in (crd.metadata.name, crd["spec"]["group"])}
    if not crds or not known.issuperset(wanted):
        missing = ", ".join(name for name in wanted if name not in known) or "anything"
        raise CommandError(f"the cluster has no CRD for {missing}; `kubectl get crds` lists what it has")
    return [
        crd.to_dict() for crd in crds if not wanted or {crd.metadata.name, crd["spec"]["group"]} & {*wanted}
    ]
