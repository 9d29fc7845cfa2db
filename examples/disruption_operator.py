"""Marks Karpenter's NodeClaims as Drifted or Consolidatable, for a cloud whose instance types are in a file."""

import argparse
from datetime import timedelta

from reconcilekit import Manager, Operator, duration_flag
from reconcilekit.controllers.disruption import Controller, HashController, StaticCloudProvider


def catalogue(path: str) -> StaticCloudProvider:
    try:
        return StaticCloudProvider.from_file(path)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def interval(text: str) -> timedelta:
    if (duration := duration_flag(text)) <= timedelta(0):
        raise argparse.ArgumentTypeError("must be longer than zero")
    return duration


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--instance-types", required=True, type=catalogue, metavar="FILE", help="a JSON catalogue"
)
parser.add_argument(
    "--hash-controller", action="store_true", help="also keep the NodePools' hash annotations"
)
for flag, kind, default, meaning in [
    ("--drift-interval", interval, "5m", "between two checks of a claim"),
    (
        "--instance-type-check-delay",
        duration_flag,
        "1h",
        "a claim's age before its instance type is looked up",
    ),
    ("--instance-type-check-interval", duration_flag, "30m", "between two such look-ups"),
]:
    parser.add_argument(
        flag, type=kind, default=default, metavar="DURATION", help=f"{meaning}; default: {default}"
    )


def setup(manager: Manager) -> None:
    flags = manager.flags
    Controller(
        manager.client,
        flags.instance_types,
        drift_interval=flags.drift_interval,
        instance_type_check_delay=flags.instance_type_check_delay,
        instance_type_check_interval=flags.instance_type_check_interval,
    ).setup_with_manager(manager)
    if flags.hash_controller:
        HashController(manager.client, flags.instance_types).setup_with_manager(manager)


operator = Operator(setup, name="disruption-operator", parser=parser)

if __name__ == "__main__":
    operator.run()
