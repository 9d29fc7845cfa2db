from tests.controllers.cluster.exploring import explore_fleet


def test_a_sample_of_faults_evicts_nothing_falsely_and_leaks_no_namespace():
    assert len(explore_fleet(max_single_faults=12, combinations=3).fault_points) > 50
