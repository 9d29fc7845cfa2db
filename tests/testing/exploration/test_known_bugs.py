import os

import pytest

from reconcilekit.testing import Finding, explore
from tests.testing.exploration.known_bugs import BUGS, Db

IS_THOROUGH = "GALLERY_SEEDS" in os.environ
VARIED = {
    "hurry": "timing",
    "delay": "timing",
    "change": "spec",
    "delete": "children",
    "edit": "children",
    "copy": "copies",
}

each_bug = pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.__name__)


def exploring(bug, *, fixed, **options):
    """`nox -s gallery` tries everything on each. Otherwise only that part is tried which finds the bug."""
    if IS_THOROUGH:
        options["vary"] = "all"
    elif bug.found_by in VARIED:
        options |= {"vary": [VARIED[bug.found_by]], "faults": []}
    else:
        options |= {"vary": [], "faults": [bug.found_by], "combinations": 0}
    return explore(lambda manager: bug(manager, fixed).register(manager), bug.scenario, kinds=[Db], **options)


@each_bug
def test_a_bug_is_flagged_for_its_own_reason_and_can_be_replayed(bug):
    with pytest.raises(Finding) as found:
        exploring(bug, fixed=False)
    assert found.value.replay.partition("@")[0] == bug.found_by
    with pytest.raises(Finding) as replayed:
        exploring(bug, fixed=False, replay=found.value.replay)
    assert str(replayed.value) == str(found.value)


@each_bug
def test_its_repaired_twin_is_cleared(bug):
    assert len(exploring(bug, fixed=True).traces) > 1
