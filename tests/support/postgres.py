"""A real PostgreSQL server on loopback, installed once from conda-forge."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import filelock
import platformdirs
import rattler

PASSWORD = "for-this-test"


def installed():
    cache = platformdirs.user_cache_path("reconcilekit", ensure_exists=True)
    prefix = cache / "postgresql-17"

    async def install():
        records = await rattler.solve(
            ["conda-forge"], ["postgresql 17.*"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=False)

    with filelock.FileLock(cache / "postgresql.lock"):
        if not (prefix / ".complete").exists():
            asyncio.run(install())
            (prefix / ".complete").touch()
    return prefix


@contextmanager
def postgres_server():
    """Gives libpq's variables for its superuser, once it is ready."""
    prefix = installed()
    with tempfile.TemporaryDirectory() as name, socket.socket() as probe:
        folder, options = Path(name), {"cwd": name}
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            # It refuses to run as root, and nobody else can reach into root's home.
            prefix = shutil.copytree(
                prefix, folder / "programs", symlinks=True, ignore=shutil.ignore_patterns("include", "doc")
            )
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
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
            try:
                assert any("ready to accept connections" in line for line in server.stderr)
                yield {
                    "PGHOST": "127.0.0.1",
                    "PGPORT": str(port),
                    "PGUSER": "postgres",
                    "PGPASSWORD": PASSWORD,
                }
            finally:
                server.send_signal(signal.SIGQUIT)
                server.communicate()
