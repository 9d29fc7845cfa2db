import sys
from typing import NamedTuple

import pytest

from reconcilekit.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `reconcilekit ...` in an empty folder, and forgets the modules that it imports from there."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(*words):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", list(sys.path))
            try:
                status = main([str(word) for word in words])
            except SystemExit as stop:
                status = stop.code
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]
        return Outcome(status, *capsys.readouterr())

    return run
