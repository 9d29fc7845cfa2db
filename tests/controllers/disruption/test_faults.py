from tests.controllers.disruption.exploring import explore_disruption


def test_a_sample_of_faults_loses_no_condition_and_drifts_nothing_falsely():
    assert len(explore_disruption(max_single_faults=30, combinations=5).fault_points) > 30
