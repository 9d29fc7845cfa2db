"""A real PostgreSQL server on loopback, installed from conda-forge."""

import asyncio
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import rattler

from tests.support.ports import reserved_port

PASSWORD = "for-this-test"


async def install(prefix):
    """Not once for all runs: its paths are compiled in, and its user may not be able to read our home."""
    packages = await rattler.solve(
        ["conda-forge"], ["postgresql 17.*"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, prefix, show_progress=False)


@contextmanager
def postgres_server():
    """Gives libpq's variables for its superuser, once it is ready."""
    with tempfile.TemporaryDirectory() as name, reserved_port() as port:
        folder, options = Path(name), {"cwd": name}
        (folder / "password").write_text(PASSWORD)
        asyncio.run(install(prefix := folder / "programs"))
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        initial = [
            "--username=postgres",
            "--auth=scram-sha-256",
            "--pwfile=password",
            "--no-sync",
            "--encoding=UTF8",
            "--no-locale",
        ]
        subprocess.run(
            [prefix / "bin/initdb", *initial, "data"], check=True, stdout=subprocess.DEVNULL, **options
        )
        command = [
            prefix / "bin/postgres",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-k",
            "",
            "-F",
            "--log_min_error_statement=panic",
        ]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as server:
            assert any("ready to accept connections" in line for line in server.stderr)
            # Each refused login is logged, and a full pipe would stop the server.
            (reader := threading.Thread(target=server.stderr.read, daemon=True)).start()
            try:
                yield {
                    "PGHOST": "127.0.0.1",
                    "PGPORT": str(port),
                    "PGUSER": "postgres",
                    "PGPASSWORD": PASSWORD,
                }
            finally:
                server.send_signal(signal.SIGQUIT)
                reader.join()
