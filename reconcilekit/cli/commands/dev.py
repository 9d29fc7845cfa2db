"""`reconcilekit dev`. The operator is a process of its own, since only that forgets old code for certain.

Once its `setup` has run, it says what it needs. This side installs that, and answers with where to listen.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

import watchfiles

from reconcilekit.cli.commands.control_plane import until_interrupted
from reconcilekit.cli.errors import CommandError
from reconcilekit.cli.kinds import check_conversion
from reconcilekit.codegen import read_crds
from reconcilekit.model.merge_patch import Json
from reconcilekit.testing import ControlPlane, ControlPlaneError
from reconcilekit.testing.control_plane.webhooks import Wiring
from reconcilekit.testing.crds import for_local_use

_SECONDS_TO_STOP = 10
_SECONDS_FOR_STORAGE = 5


def run(options: argparse.Namespace) -> None:
    if any(flag.startswith(("--kubec", "--context")) for flag in options.operator_flags):
        raise CommandError("dev uses its own control plane only; leave out --kubeconfig and --context")
    name = options.target.rpartition(":")[0] or options.target
    if name.endswith(".py") and not Path(name).is_file():
        raise CommandError(f"there is no file {name}")
    folders = {Path.cwd(), *([Path(name).resolve().parent] if name.endswith(".py") else [])}
    with until_interrupted(options) as plane:
        given = {crd["metadata"]["name"]: crd for path in options.crd for crd in read_crds(path)}
        edits = watchfiles.watch(
            *sorted(folders),
            watch_filter=watchfiles.PythonFilter(),
            rust_timeout=100,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        next(edits)  # Watching begins here, so that no edit during the first start is missed.
        wiring = plane._servers.new_wiring()
        while True:
            with _operator(plane, options) as (process, pipe), ExitStack() as webhooks:
                is_starting, has_ended = True, False
                while not (changes := next(edits)):
                    if is_starting and pipe.poll():
                        is_starting = False
                        _install(plane, wiring, pipe, given)
                        webhooks.callback(wiring.remove)
                    if not has_ended and process.poll() is not None:
                        has_ended = True
                        _say(f"the operator ended with status {process.returncode}; waiting for an edit")
                _say(f"{min(path for _, path in changes)} changed; restarting")


@contextmanager
def _operator(
    plane: ControlPlane, options: argparse.Namespace
) -> Iterator[tuple[subprocess.Popen[bytes], Connection]]:
    ours, theirs = Pipe()
    with ours:
        with theirs:
            # -B: cached bytecode would hide a second edit of the same size within one second.
            command = [sys.executable, "-BPum", "reconcilekit.cli.dev_operator", str(theirs.fileno())]
            process = subprocess.Popen(
                [*command, options.target, *options.operator_flags],
                env=os.environ | {"KUBECONFIG": str(plane.kubeconfig)},
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Or Ctrl-C and our own signal would count as two.
            )
        try:
            yield process, ours
        finally:
            process.terminate()
            try:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_SECONDS_TO_STOP)
            finally:
                process.kill()
                process.wait()


def _install(plane: ControlPlane, wiring: Wiring, pipe: Connection, given: dict[str, Json]) -> None:
    with suppress(EOFError, ConnectionError):  # The operator has ended, and has said why.
        crds, registration = pipe.recv()
        try:
            made = [crd for crd in crds if crd["metadata"]["name"] not in given]
            for crd in made:
                # Part of the CRD itself, so that between two runs a conversion fails, and is not skipped.
                if crd["metadata"]["name"] in registration.conversions:
                    crd["spec"]["conversion"] = registration.conversion_for(crd, wiring._client_config)
                    del registration.conversions[crd["metadata"]["name"]]
                check_conversion(crd)
            plane.install(*map(for_local_use, made))
            wiring.install(registration)
        except (CommandError, ControlPlaneError, ValueError) as error:
            _say(str(error))
            pipe.send(None)
        else:
            _wait_for_storage(plane, (given.get(crd["metadata"]["name"], crd) for crd in crds))
            pipe.send((wiring.address, wiring.cert_dir))
            _say("the operator is running")


def _wait_for_storage(plane: ControlPlane, crds: Iterable[Json]) -> None:
    """The first request for a new kind starts the server's cache of it, and until that is full a watch fails.

    Filling it may take the operator's own conversion webhook, so the wait can be in vain.
    """
    deadline = time.monotonic() + _SECONDS_FOR_STORAGE
    for spec in (crd["spec"] for crd in crds):
        for version in (one["name"] for one in spec["versions"] if one.get("storage") and one.get("served")):
            path = f"/apis/{spec['group']}/{version}/{spec['names']['plural']}?resourceVersion=0"
            while not plane._servers.api.answers(path) and time.monotonic() < deadline:
                time.sleep(0.05)


def _say(text: str) -> None:
    print(f"reconcilekit dev: {text}", flush=True)
