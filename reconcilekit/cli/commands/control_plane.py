"""`reconcilekit control-plane`, and the part of `dev` that is the same."""

import argparse
import shlex
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from reconcilekit.cli.errors import CommandError
from reconcilekit.testing import ControlPlane, ControlPlaneError


def run(options: argparse.Namespace) -> None:
    with until_interrupted(options):
        while True:
            signal.pause()


@contextmanager
def until_interrupted(options: argparse.Namespace) -> Iterator[ControlPlane]:
    """A control plane for the length of a block, which SIGINT and SIGTERM end quietly."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        plane = ControlPlane(kinds=options.crd, controller_manager=options.controller_manager)
    except (ControlPlaneError, ValueError) as error:
        raise CommandError(str(error)) from None
    try:
        with suppress(KeyboardInterrupt), plane:
            kubeconfig, kubectl = shlex.quote(str(plane.kubeconfig)), shlex.quote(str(plane.kubectl))
            print(f"The control plane is at {plane.url} until Ctrl-C. In another terminal:", flush=True)
            print(
                f"  export KUBECONFIG={kubeconfig}\n  {kubectl} --kubeconfig {kubeconfig} get crds",
                flush=True,
            )
            yield plane
    except ControlPlaneError as error:
        raise CommandError(str(error)) from None
