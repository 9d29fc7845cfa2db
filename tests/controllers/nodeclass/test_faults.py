from tests.controllers.nodeclass.exploring import explore_nodeclass


def test_a_sample_of_faults_leaks_no_profile_and_drifts_nothing_falsely():
    assert len(explore_nodeclass(max_single_faults=25, combinations=5).fault_points) > 25
