"""`reconcilekit init`."""

import json
import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from tests.support.accounts import output_of

SCRIPT = Path(sys.executable).with_name("reconcilekit")


def test_a_new_project_passes_its_own_tests(tmp_path):
    output_of(SCRIPT, "init", "my-shop", cwd=tmp_path)
    project = tmp_path / "my-shop"
    assert "3 passed" in output_of(sys.executable, "-m", "pytest", cwd=project)
    assert "--leader-elect" in output_of(sys.executable, "-m", "my_shop", "--help", cwd=project)
    (dependency,) = tomllib.loads((project / "pyproject.toml").read_text())["project"]["dependencies"]
    assert dependency.startswith("reconcilekit @ file:///")


@pytest.mark.parametrize(
    ("noted", "url", "copy"),
    [
        (
            {"url": "https://example.com/r.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "git+https://example.com/r.git@abc",
            None,
        ),
        ({"url": "file:///my%20code/r", "dir_info": {}}, "file:///my%20code/r", '[".", "/my code/r"]'),
        (
            {"url": "file:///r", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "git+file:///r@abc",
            '[".", "/r"]',
        ),
        (None, None, None),
    ],
)
def test_a_project_depends_on_where_reconcilekit_came_from(command, monkeypatch, noted, url, copy):
    Path("reconcilekit-0.dist-info").mkdir()
    Path("reconcilekit-0.dist-info/METADATA").write_text("Name: reconcilekit\nVersion: 0")
    if noted:
        Path("reconcilekit-0.dist-info/direct_url.json").write_text(json.dumps(noted))
    monkeypatch.setattr(
        metadata, "distribution", lambda _: metadata.Distribution.at("reconcilekit-0.dist-info")
    )
    outcome = command("init", "shop")
    if url is None:
        assert ("as --source" in outcome.err, Path("shop").exists()) == (True, False)
    else:
        assert f'"reconcilekit @ {url}"' in Path("shop/pyproject.toml").read_text()
        assert re.findall("--from=reconcilekit (.*)", Path("shop/Dockerfile").read_text()) == [copy] * bool(
            copy
        )
