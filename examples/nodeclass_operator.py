"""Resolves Karpenter's EC2NodeClasses against AWS. It needs the `aws` extra and the standard AWS credentials."""

import argparse
import os
from datetime import timedelta

from reconcilekit import Manager, Operator, duration_flag
from reconcilekit.controllers import disruption, nodeclass


def region(name: str) -> str:
    if not name:
        raise argparse.ArgumentTypeError(
            "there is no region; pass one, or set AWS_REGION or AWS_DEFAULT_REGION"
        )
    return name


def interval(text: str) -> timedelta:
    if (duration := duration_flag(text)) <= timedelta(0):
        raise argparse.ArgumentTypeError("must be longer than zero")
    return duration


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--cluster-name", required=True, metavar="NAME", help="the cluster's name in EKS")
parser.add_argument(
    "--region",
    type=region,
    default=os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION", ""),
    help="default: $AWS_REGION, then $AWS_DEFAULT_REGION",
)
parser.add_argument(
    "--with-disruption", action="store_true", help="also mark the NodeClaims that have drifted"
)
parser.add_argument(
    "--refresh-interval", type=interval, metavar="DURATION", help="ask AWS at least this often"
)
parser.add_argument("--disable-dry-run", action="store_true", help="do not check the permissions to launch")
parser.add_argument("--isolated-vpc", action="store_true", help="do not call IAM when a class is deleted")


async def setup(manager: Manager) -> None:
    flags = manager.flags
    providers = await manager.enter_async_context(
        nodeclass.Providers.from_aws(
            cluster_name=flags.cluster_name,
            region=flags.region,
            kubernetes_version=manager.client.server_version,
            refresh_interval=flags.refresh_interval,
        )
    )
    nodeclass.Controller(
        manager.client,
        providers,
        cluster_name=flags.cluster_name,
        region=flags.region,
        validate_permissions=not flags.disable_dry_run,
        isolated_vpc=flags.isolated_vpc,
        refresh_interval=flags.refresh_interval,
    ).setup_with_manager(manager)
    if flags.with_disruption:
        cloud = nodeclass.AWSCloudProvider(manager.client, providers)
        disruption.Controller(manager.client, cloud).setup_with_manager(manager)


operator = Operator(setup, name="nodeclass-operator", parser=parser)

if __name__ == "__main__":
    operator.run()
