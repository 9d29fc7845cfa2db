"""Child processes that ignore the terminal's Ctrl-C, yet never outlive the program that started them."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path

from reconcilekit.testing.control_plane.errors import ControlPlaneError

# Waits for its input to close, which the kernel does however we end, SIGKILL included. (Linux's
# parent-death signal would fire as soon as the starting *thread* ended, and would leave the files.)
_WATCHDOG = 'read _; rm -rf -- "$1"; kill -s KILL -- "-$$"'


class Process:
    """One server, with its output in a log file."""

    def __init__(self, name: str, command: Sequence[str | Path], folder: Path, group: int) -> None:
        self._name = name
        self._log = folder / f"{name}.log"
        with self._log.open("wb") as log:
            try:
                self._child = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=group
                )
            except OSError as error:
                raise ControlPlaneError(f"Could not run {name}: {error}") from error

    def wait_until(self, ready: Callable[[], bool], timeout: timedelta) -> None:
        """Return once `ready`; fail with the end of the log if the process exits or time runs out."""
        deadline = time.monotonic() + timeout.total_seconds()
        while not ready():
            if (status := self._child.poll()) is not None:
                raise self._failure(f"exited with status {status}")
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready in {timeout.total_seconds():g} s (see start_timeout)")
            time.sleep(0.05)

    def stop(self) -> None:
        # Asked politely, an API server waits up to a minute for open watches. None has state to save.
        self._child.kill()
        self._child.wait()

    def _failure(self, what: str) -> ControlPlaneError:
        tail = "\n".join(self._log.read_text(errors="replace").splitlines()[-20:])
        return ControlPlaneError(f"{self._name} {what}. Its log ends:\n{tail}")


class Sandbox:
    """A private folder, ports and a process group, all given up on `close` or when this program dies."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="reconcilekit-"))
        self._processes: list[Process] = []
        self._reservations: list[socket.socket] = []
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "reconcilekit-watchdog", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def reserve_port(self) -> int:
        reservation = socket.socket()
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        port: int = reservation.getsockname()[1]
        # Linux lets a server listen on a port that we keep bound, and meanwhile hands it to nobody else.
        if sys.platform == "linux":
            self._reservations.append(reservation)
        else:
            reservation.close()
        return port

    def start(self, name: str, command: Sequence[str | Path]) -> Process:
        process = Process(name, command, self.folder, self._watchdog.pid)
        self._processes.append(process)
        return process

    def close(self) -> None:
        for process in reversed(self._processes):
            process.stop()
        for reservation in self._reservations:
            reservation.close()
        self._watchdog.communicate()
