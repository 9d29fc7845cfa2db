"""A seeded sample of each story's thousand or so faults. MACHINE_FAULTS sets its size; 0 takes all, in 90 minutes."""

import os

import pytest

from tests.controllers.machine.scenarios import STORIES, explore_story


@pytest.mark.timeout(7200)
@pytest.mark.parametrize("story", STORIES)
def test_no_fault_does_harm(story):
    most = int(os.environ.get("MACHINE_FAULTS", 40)) or None
    exploration = explore_story(story, max_single_faults=most, combinations=most or 100)
    print(f"\n{story}: {len(exploration.traces)} runs, {len(exploration.fault_points)} fault points")
