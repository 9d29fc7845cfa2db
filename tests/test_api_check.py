"""`nox -s api` passes only the breaks that the changelog names."""

import griffe
import pytest

from tools.public_api import breaking_changes, news

OLD = "def get(key, *, strict=False): ...\nclass Visit: ..."
NEW = "def get(key, *, strict=True): ..."


@pytest.mark.parametrize(
    ("changelog", "left"),
    [
        ("", ["Visit", "strict"]),
        ("- Visit is gone, and `get` is strict. So is `Visitor`.", ["Visit", "strict"]),
        ("- Pass `get(strict=False)`.", ["Visit"]),
        ("- `reconcilekit.Visit` is gone.\n- `strict` is on.", []),
    ],
)
def test_a_break_must_be_named_in_backticks(tmp_path, changelog, left):
    def load(name, source):
        (folder := tmp_path / name / "reconcilekit").mkdir(parents=True)
        (folder / "__init__.py").write_text(source)
        return griffe.load("reconcilekit", search_paths=[folder.parent], try_relative_path=False)

    found = "".join(breaking_changes(load("old", OLD), load("new", NEW), changelog))
    assert [name for name in ("Visit", "strict") if name in found] == left


def test_an_entry_that_the_commit_already_had_names_nothing():
    earlier = "## 0.2\n\n- `strict` is\n  on.\n"
    assert news(f"## 0.3\n\n- `Visit` is gone.\n\n{earlier}", earlier) == "## 0.3\n- `Visit` is gone."
