"""Every single fault of each story, or as many as MACHINE_FAULTS says."""

import os

import pytest

from tests.controllers.machine.scenarios import STORIES, explore_story


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("story", STORIES)
def test_no_fault_does_harm(story):
    most = int(os.environ.get("MACHINE_FAULTS", 0)) or None
    exploration = explore_story(story, max_single_faults=most, combinations=most or 100)
    print(f"\n{story}: {len(exploration.traces)} runs, {len(exploration.fault_points)} fault points")
