import base64
import sys
from datetime import timedelta

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from reconcilekit.api.core.v1 import Secret
from reconcilekit.controllers.machine import ClusterReconciler
from reconcilekit.controllers.machine.api import Cluster, Machine, MachineDeployment, MachineSet
from tests.controllers.machine.objects import (
    PREFIX,
    cluster_objects,
    deployment,
    kubeconfig,
    machine_objects,
    machine_set,
    make,
    new_image,
    open_crds,
    ref,
    toy,
)
from tests.controllers.machine.world import deleting, message, owners, says

HOLD = ["example.com/hold"]
CONTROL_PLANE = {PREFIX + "control-plane": ""}
ENDPOINT = {"host": "fd00::1", "port": 443}


async def test_a_cluster_follows_its_providers(world):
    await world.start(provider=False)
    await world.create(*cluster_objects())
    cluster = await world.get(Cluster, "c")
    assert (cluster.status.phase, says(cluster, "Available")) == ("Provisioning", "False/NotAvailable")
    assert says(cluster, "RemoteConnectionProbe") is None
    for kind in ("ToyCluster", "ToyControlPlane"):
        provided = await world.get(kind, "c")
        assert (owners(provided), provided.metadata.labels) == (
            [("Cluster", False)],
            {PREFIX + "cluster-name": "c"},
        )

    ready = [{"type": "Ready", "status": "False", "reason": "NoBalancer", "message": "soon"}]
    await world.status(
        "ToyCluster",
        "c",
        initialization={"provisioned": True},
        failureDomains=[{"name": "a"}],
        conditions=ready,
    )
    await world.status(
        "ToyControlPlane",
        "c",
        initialization={"controlPlaneInitialized": True},
        replicas=3,
        upToDateReplicas=2,
    )
    await world.edit("ToyCluster", "c", {"controlPlaneEndpoint": {"host": "other"}})
    await world.status("ToyControlPlane", "c", initialization={"controlPlaneInitialized": False})
    cluster = await world.get(Cluster, "c")
    assert (cluster.status.phase, cluster.spec.control_plane_endpoint.host) == (
        "Provisioned",
        "api.example.com",
    )
    assert (says(cluster, "InfrastructureReady"), message(cluster, "Available")) == (
        "False/NoBalancer",
        "InfrastructureReady: soon",
    )
    assert says(cluster, "ControlPlaneInitialized") == "True/Initialized"
    assert [one["status"] for one in cluster.status.deprecated.v1beta1.conditions] == ["True"]
    assert cluster.status.failure_domains == [{"name": "a"}]
    assert cluster.status.control_plane.to_dict() == {"replicas": 3, "upToDateReplicas": 2}
    assert {"Provisioning", "Provisioned", "InfrastructureReady", "ControlPlaneInitialized"} <= {
        *await world.events("c")
    }


async def test_the_older_contract_is_converted(world):
    world.cluster.install(*open_crds("v1beta1"))
    await world.start(provider=False)
    await world.create(*cluster_objects())
    await world.status("ToyCluster", "c", ready=True, failureDomains={"b": {"controlPlane": True}, "a": {}})
    await world.edit("ToyControlPlane", "c", {"replicas": 3})
    available = [{"type": "Available", "status": "False"}]
    await world.status(
        "ToyControlPlane",
        "c",
        initialized=True,
        replicas=3,
        updatedReplicas=1,
        unavailableReplicas=1,
        conditions=available,
    )
    cluster = await world.get(Cluster, "c")
    assert cluster.status.failure_domains == [{"name": "a"}, {"name": "b", "controlPlane": True}]
    assert (
        cluster.status.control_plane.up_to_date_replicas,
        cluster.status.control_plane.available_replicas,
    ) == (1, 2)
    assert says(cluster, "ControlPlaneAvailable") == "False/NoReasonReported"


async def test_without_infrastructure_the_control_plane_gives_the_endpoint(world):
    await world.start()
    await world.create(
        toy("ToyControlPlane", "c", {"controlPlaneEndpoint": ENDPOINT}),
        make(Cluster, "c", {"controlPlaneRef": ref("ToyControlPlane", "c")}),
    )
    cluster = await world.get(Cluster, "c")
    assert (cluster.status.phase, cluster.spec.control_plane_endpoint.to_dict()) == ("Provisioned", ENDPOINT)


async def test_without_a_control_plane_provider_its_machines_count(world):
    await world.start()
    await world.create(
        kubeconfig(),
        toy("ToyCluster", "c"),
        make(Cluster, "c", {"infrastructureRef": ref("ToyCluster", "c")}),
    )
    assert await world.says(Cluster, "c", "ControlPlaneInitialized") == "False/NotInitialized"
    await world.create(*machine_objects(labels=CONTROL_PLANE))
    cluster = await world.get(Cluster, "c")
    assert says(cluster, "ControlPlaneInitialized") == "True/Initialized"
    assert (cluster.status.control_plane.available_replicas, cluster.status.workers.replicas) == (1, 0)
    await world.delete(Cluster, "c")
    assert await world.all(Machine) == await world.all(Cluster) == []


async def test_workers_are_counted_once_and_gates_hold_availability_back(world):
    await world.start_with_cluster(provider=False)
    assert await world.says(Cluster, "c", "WorkersAvailable") == "True/NoWorkers"
    await world.create(deployment(2), machine_set(1), *machine_objects())
    assert await world.says(Cluster, "c", "WorkersAvailable") == "False/NotAvailable"
    await world.provision_all()
    workers = (await world.get(Cluster, "c")).status.workers
    assert (
        workers.desired_replicas,
        workers.replicas,
        workers.ready_replicas,
        workers.up_to_date_replicas,
    ) == (4, 4, 4, 2)
    await world.edit(MachineDeployment, "d", new_image())
    await world.edit(
        Cluster, "c", {"availabilityGates": [{"conditionType": "RollingOut", "polarity": "Negative"}]}
    )
    cluster = await world.get(Cluster, "c")
    assert [
        says(cluster, type_) for type_ in ("RollingOut", "ScalingDown", "WorkerMachinesUpToDate", "Available")
    ] == [
        "True/RollingOut",
        "True/ScalingDown",
        "False/NotUpToDate",
        "False/NotAvailable",
    ]


def authority(now):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=ca")
    builder = x509.CertificateBuilder(
        name,
        name,
        key.public_key(),
        1,
        now.replace(tzinfo=None),
        now.replace(tzinfo=None) + timedelta(days=999),
    )
    certificate, pem = builder.sign(key, hashes.SHA256()), serialization.Encoding.PEM
    secret = Secret.from_dict({"metadata": {"name": "c-ca", "namespace": "default"}})
    private = key.private_bytes(
        pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    secret.data = {"tls.crt": certificate.public_bytes(pem), "tls.key": private}
    return certificate, secret


def bare_cluster():
    return toy("ToyCluster", "c", {"controlPlaneEndpoint": ENDPOINT}), make(
        Cluster, "c", {"infrastructureRef": ref("ToyCluster", "c")}
    )


async def test_a_kubeconfig_is_issued_once_the_authority_exists(world):
    await world.start()
    await world.create(*bare_cluster())
    ca, secret = authority(world.cluster.clock.now())
    await world.create(secret)
    await world.wait(30)
    issued = await world.get(Secret, "c-kubeconfig")
    assert (issued.type, owners(issued)) == ("cluster.x-k8s.io/secret", [("Cluster", False)])
    document = yaml.safe_load(issued.data["value"])
    assert document["clusters"][0]["cluster"]["server"] == "https://[fd00::1]:443"
    certificate = x509.load_pem_x509_certificate(
        base64.b64decode(document["users"][0]["user"]["client-certificate-data"])
    )
    certificate.verify_directly_issued_by(ca)
    assert certificate.subject.rfc4514_string() == "CN=kubernetes-admin,O=system:masters"
    assert (certificate.not_valid_after_utc - certificate.not_valid_before_utc).days == 365


@pytest.mark.parametrize("is_ours", [True, False])
async def test_a_kubeconfig_is_renewed_at_half_its_life_unless_another_provided_it(world, is_ours):
    def setup(manager):
        ClusterReconciler(manager.client).setup_with_manager(manager)

    async def is_renewed():
        return (await world.get(Secret, "c-kubeconfig")).data != first

    await world.cluster.start(setup)
    await world.create(authority(world.cluster.clock.now())[1], *bare_cluster())
    await world.status("ToyCluster", "c", initialization={"provisioned": True})
    first = (await world.get(Secret, "c-kubeconfig")).data
    if not is_ours:
        await world.edit(Secret, "c-kubeconfig", ownerReferences=None)
    await world.cluster.stop()
    await world.cluster.advance(timedelta(days=182, hours=11))
    await world.cluster.start(setup)
    await world.wait(55 * 60)
    assert not await is_renewed()
    await world.wait(5 * 60)
    assert await is_renewed() == is_ours
    assert (await world.events("c")).count("KubeconfigRenewed") == is_ours


async def test_without_cryptography_there_is_a_warning(world, monkeypatch):
    _, secret = authority(world.cluster.clock.now())
    monkeypatch.setitem(sys.modules, "cryptography", None)
    await world.start()
    await world.create(secret, *bare_cluster())
    assert "KubeconfigNotIssued" in await world.events("c")


async def test_a_cluster_is_taken_apart_in_order(world):
    await world.start_with_cluster()
    await world.create(*machine_objects(), *machine_objects("cp", labels=CONTROL_PLANE))
    for kind, name in (("ToyMachine", "m"), ("ToyControlPlane", "c"), ("ToyCluster", "c")):
        await world.edit(kind, name, finalizers=HOLD)
    await world.delete(Cluster, "c")
    assert deleting(await world.all(Machine)) == ["m"]
    for reason, kind, name in (
        ("Workers", "ToyMachine", "m"),
        ("ControlPlane", "ToyControlPlane", "c"),
        ("Infrastructure", "ToyCluster", "c"),
    ):
        cluster = await world.get(Cluster, "c")
        assert (cluster.status.phase, says(cluster, "Deleting")) == (
            "Deleting",
            f"True/WaitingFor{reason}Deletion",
        )
        assert bool(deleting(await world.all("ToyCluster"))) == (reason == "Infrastructure")
        await world.edit(kind, name, finalizers=None)
    assert await world.all(Cluster) == []
    assert "Deleted" in await world.events("c")


async def test_a_copy_of_a_cluster_neither_takes_nor_deletes_the_originals_objects(world):
    await world.start_with_cluster()
    before = [await world.get(kind, "c") for kind in ("ToyCluster", "ToyControlPlane")]
    await world.create(make(Cluster, "copy", (await world.get(Cluster, "c")).spec.to_dict()))
    assert "belongs to Cluster c" in message(await world.get(Cluster, "copy"), "InfrastructureReady")
    await world.delete(Cluster, "copy")
    assert await world.get(Cluster, "copy") is None
    assert [await world.get(kind, "c") for kind in ("ToyCluster", "ToyControlPlane")] == before


async def test_invalid_members_do_not_hold_up_a_clusters_deletion(world):
    await world.start_with_cluster()
    mistyped = {"version": "latest"}
    await world.create(
        deployment(machine=mistyped), machine_set(machine=mistyped), *machine_objects(spec=mistyped)
    )
    await world.delete(Cluster, "c")
    assert await world.all(Cluster) == await world.all(MachineDeployment) == await world.all(Machine) == []


async def test_another_issuer_can_make_the_kubeconfig(world):
    class Issuer:
        async def issue(self, *, cluster_name, server, **_):
            return f"{cluster_name} at {server}".encode()

    def setup(manager):
        ClusterReconciler(manager.client, kubeconfig_issuer=Issuer()).setup_with_manager(manager)

    await world.cluster.start(setup)
    await world.create(authority(world.cluster.clock.now())[1], *bare_cluster())
    await world.status("ToyCluster", "c", initialization={"provisioned": True})
    assert (await world.get(Secret, "c-kubeconfig")).data == {"value": b"c at https://[fd00::1]:443"}


async def test_a_machine_that_is_someone_elses_is_awaited_but_not_deleted(world):
    await world.start_with_cluster()
    await world.create(*machine_objects(labels={PREFIX + "pool-name": "p"}))
    await world.delete(Cluster, "c")
    await world.wait(60)
    assert await world.says(Cluster, "c", "Deleting") == "True/WaitingForWorkersDeletion"
    assert (deleting(await world.all(Machine)), len(await world.all("ToyCluster"))) == ([], 1)
    await world.delete(Machine, "m")
    assert await world.all(Cluster) == []


async def test_control_plane_machines_and_workers_are_summed_up_apart(world):
    async def summaries():
        return [await world.says(Cluster, "c", f"{part}MachinesReady") for part in ("ControlPlane", "Worker")]

    await world.start_with_cluster(provider=False)
    assert await summaries() == ["True/NoReplicas"] * 2
    await world.create(*machine_objects("cp", labels=CONTROL_PLANE), machine_set(1))
    await world.provision("cp")
    assert await summaries() == ["True/Ready", "False/NotReady"]
    assert await world.says(MachineSet, "s", "MachinesReady") == "False/NotReady"


async def test_a_providers_failure_is_copied_and_triggers_nothing(world):
    await world.start_with_cluster()
    await world.status("ToyCluster", "c", failureReason="Broken", failureMessage="It is")
    status = (await world.get(Cluster, "c")).status
    older = status.deprecated.v1beta1
    assert (status.phase, older.failure_reason, older.failure_message) == ("Provisioned", "Broken", "It is")
