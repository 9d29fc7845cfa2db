import os
import subprocess
import sys

import pytest

from reconcilekit.testing import Finding
from tests.testing.exploration.gallery import GALLERY

SEEDS = int(os.environ.get("GALLERY_SEEDS", "2"))

each_exhibit = pytest.mark.parametrize("exhibit", GALLERY.values(), ids=GALLERY)


@each_exhibit
def test_a_bug_is_caught_with_its_cause_and_can_be_replayed(exhibit):
    with pytest.raises(Finding) as found:
        exhibit.explore(repaired=False, max_writes=100)
    finding = found.value
    assert exhibit.clue in str(finding)
    assert [fault.partition("@")[0] for fault in finding.replay.split()] == exhibit.fault.split()

    with pytest.raises(Finding) as replayed:
        exhibit.explore(repaired=False, max_writes=100, replay=finding.replay)
    assert (str(replayed.value), replayed.value.trace) == (str(finding), finding.trace)


@each_exhibit
def test_a_repaired_twin_gives_no_alarm(exhibit):
    for seed in range(SEEDS):
        # The seed hardly matters to single faults, so all of them are tried only once.
        sample = 3 if seed else None
        exploration = exhibit.explore(repaired=True, seed=seed, max_single_faults=sample, combinations=10)
        assert len(exploration.traces) > (sample or len(exploration.fault_points))


def test_a_seed_gives_the_same_traces_in_another_process(pytestconfig):
    program = (
        "from tests.testing.exploration.gallery import GALLERY\n"
        "for name in ('counting_children_in_a_stale_cache_after_a_lost_reply', 'a_missing_watch'):\n"
        "    print(GALLERY[name].explore(repaired=True, seed={seed}, combinations=10).traces)"
    )

    def traces(seed, hash_seed):
        command = [sys.executable, "-c", program.format(seed=seed)]
        environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
        return subprocess.check_output(command, env=environment, cwd=pytestconfig.rootpath, text=True)

    first = traces(7, "1")
    assert "FAULT" in first
    assert traces(7, "2") == first
    assert traces(8, "1") != first
