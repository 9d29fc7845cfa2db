"""Runs an example operator as its users do: as a process of its own."""

import asyncio
import inspect
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
PATIENCE = 90


async def eventually(check, *, patience=PATIENCE):
    """The first true result of `check`, async or not. An AssertionError from it counts as "not yet"."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + patience
    while True:
        try:
            result = check()
            result = await result if inspect.isawaitable(result) else result
            assert result, f"still {result!r} after {patience} s"
            return result
        except AssertionError:
            if loop.time() > deadline:
                raise
        await asyncio.sleep(0.02)


class Operator:
    """`with Operator("widget_operator.py", kubeconfig, "--namespace", "a") as operator`; killed on the way out."""

    def __init__(self, program, kubeconfig, *flags, env=None):
        self._command = [sys.executable, str(EXAMPLES / program), *map(str, flags)]
        self._env = os.environ | {"KUBECONFIG": str(kubeconfig), "PYTHONUNBUFFERED": "1"} | (env or {})

    def __enter__(self):
        self._log = tempfile.NamedTemporaryFile(suffix=".log")
        self.process = subprocess.Popen(
            self._command, env=self._env, stdin=subprocess.DEVNULL, stdout=self._log, stderr=subprocess.STDOUT
        )
        return self

    def __exit__(self, error_type, *_):
        self.process.kill()
        self.process.wait()
        if error_type:
            print(self.output[-8000:])
        self._log.close()

    @property
    def output(self):
        """Standard output and standard error so far."""
        return Path(self._log.name).read_text(errors="replace")

    @property
    def is_running(self):
        return self.process.poll() is None

    async def says(self, text):
        await eventually(lambda: not self.is_running or text in self.output)
        assert text in self.output

    async def exit_status(self, *, patience=PATIENCE):
        await eventually(lambda: not self.is_running, patience=patience)
        return self.process.returncode

    async def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.send_signal(signal.SIGTERM)
        return await self.exit_status()
