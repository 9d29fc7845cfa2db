"""All five packages take their settings, and join a Manager, in the same way."""

import logging
from datetime import UTC, datetime
from types import SimpleNamespace

import attrs
import pytest

from reconcilekit import Client, Controller, Manager, ObjectMeta
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers import cluster as karmada
from reconcilekit.controllers import disruption, machine, maintenance, nodeclass
from reconcilekit.controllers.machine.remote import ClusterCacheTracker
from tests.controllers.disruption.karpenter import Cloud
from tests.controllers.maintenance.world import document
from tests.controllers.nodeclass.fake_aws import WHERE

NO_AWS = nodeclass.Providers(**dict.fromkeys(attrs.fields_dict(nodeclass.Providers)))

every_package = pytest.mark.parametrize(
    ("cls", "needs"),
    [
        (karmada.Controller, {}),
        (karmada.NoExecuteTaintManager, {}),
        (disruption.Controller, {"cloud_provider": Cloud()}),
        (disruption.HashController, {"cloud_provider": Cloud()}),
        (machine.MachineSetReconciler, {}),
        (maintenance.NodeReconciler, {"config": maintenance.load_config(document())}),
        (nodeclass.Controller, {"providers": NO_AWS, **WHERE}),
    ],
)


def clock_at(year):
    return SimpleNamespace(now=lambda: datetime(year, 1, 1, tzinfo=UTC))


@every_package
def test_what_was_given_stays_and_the_rest_is_the_managers(cls, needs):
    manager, recorder = Manager(clock=clock_at(2001)), object()
    plain = cls(manager.client, **needs)
    assert isinstance(plain.setup_with_manager(manager), Controller)
    assert (plain.clock.now().year, plain.api_reader) == (2001, manager.api_reader)
    given = cls(manager.client, **needs, workers=1, recorder=recorder, clock=clock_at(2002))
    given.setup_with_manager(Manager())
    assert (given.workers, given.recorder, given.clock.now().year) == (1, recorder, 2002)


@every_package
def test_without_a_manager_an_event_is_logged(cls, needs, caplog):
    caplog.set_level(logging.INFO)
    cls(Client(), **needs).recorder.warning(Node(metadata=ObjectMeta(name="n")), "Broken", "It is broken")
    assert "It is broken" in caplog.text


@every_package
def test_there_must_be_a_worker(cls, needs):
    with pytest.raises(ValueError, match="workers must be"):
        cls(Client(), **needs, workers=0)


@pytest.mark.cluster("memory")
async def test_a_tracker_that_nothing_feeds_is_refused(cluster):
    manager = Manager(cluster.transport)
    ClusterCacheTracker(manager)
    with pytest.raises(ValueError, match="without a ClusterCacheReconciler"):
        await manager.run()
