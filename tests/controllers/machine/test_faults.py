import pytest

from tests.controllers.machine.scenarios import STORIES, explore_story


@pytest.mark.parametrize("story", STORIES)
def test_a_sample_of_faults_does_no_harm(story):
    assert len(explore_story(story, max_single_faults=1, combinations=1).fault_points) > 100
