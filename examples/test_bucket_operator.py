"""Four ways to test a reconciler: by example, in virtual time, by property and by fault exploration."""

from datetime import timedelta

import pytest
from hypothesis import given, settings

from examples.bucket_operator import Bucket, BucketSpec, add_controller
from reconcilekit import ObjectMeta
from reconcilekit.testing import ClusterState, OutsideSystem, TestCluster, explore, in_memory_cluster
from reconcilekit.testing.strategies import instances

pytestmark = pytest.mark.cluster(kinds=[Bucket])


class FakeStorage:
    def __init__(self) -> None:
        self.quotas: dict[str, int] = {}

    async def get_quota(self, bucket_id: str) -> int | None:
        return self.quotas.get(bucket_id)

    async def put(self, bucket_id: str, quota_gib: int) -> None:
        self.quotas[bucket_id] = quota_gib

    async def remove(self, bucket_id: str) -> None:
        self.quotas.pop(bucket_id, None)


def photos(quota_gib: int = 5) -> Bucket:
    return Bucket(
        metadata=ObjectMeta(name="photos", namespace="default"), spec=BucketSpec(quota_gib=quota_gib)
    )


async def start_operator(cluster: TestCluster) -> FakeStorage:
    storage = FakeStorage()
    await cluster.start(lambda manager: add_controller(manager, storage))
    return storage


@pytest.mark.cluster("memory", "real")
async def test_a_bucket_lives_as_long_as_its_object(cluster: TestCluster) -> None:
    storage = await start_operator(cluster)
    bucket = await cluster.client.create(photos())
    await cluster.settle()
    status = (await cluster.client.get(Bucket, bucket.key)).status
    assert storage.quotas == {status.bucket_id: 5}

    await cluster.client.delete(bucket)
    await cluster.settle()
    assert storage.quotas == {}
    assert await cluster.client.find(Bucket, bucket.key) is None


async def test_a_bucket_removed_behind_its_back_returns_after_ten_minutes(cluster: TestCluster) -> None:
    storage = await start_operator(cluster)
    await cluster.client.create(photos())
    await cluster.settle()

    storage.quotas.clear()
    await cluster.advance(timedelta(minutes=9))
    assert storage.quotas == {}
    await cluster.advance(timedelta(minutes=1))
    assert list(storage.quotas.values()) == [5]


@settings(max_examples=20, deadline=None)
@given(first=instances(BucketSpec), second=instances(BucketSpec))
async def test_one_spec_and_then_another_ends_as_the_second_alone(
    first: BucketSpec, second: BucketSpec
) -> None:
    async def outcome_of(*specs: BucketSpec) -> dict[str, int]:
        async with in_memory_cluster(kinds=[Bucket]) as cluster:
            storage = await start_operator(cluster)
            bucket = await cluster.client.create(photos())
            for spec in specs:
                bucket.spec = spec
                await cluster.client.patch(bucket)
                await cluster.settle()
            return storage.quotas

    assert await outcome_of(first, second) == await outcome_of(second)


def test_no_fault_leaks_or_loses_a_bucket() -> None:
    storage = OutsideSystem(FakeStorage, state=lambda fake: fake.quotas, reads=["get_*"], name="storage")

    async def scenario(cluster: TestCluster) -> None:
        await cluster.client.create(photos())
        await cluster.settle()
        await cluster.client.delete(photos())
        await cluster.settle()
        bucket = await cluster.client.create(photos())
        await cluster.settle()
        bucket.spec.quota_gib = 50
        await cluster.client.patch(bucket)

    def no_more_buckets_than_objects(state: ClusterState) -> None:
        assert len(storage.fake.quotas) <= len(state.list(Bucket))

    explore(
        lambda manager: add_controller(manager, storage.client),
        scenario,
        kinds=[Bucket],
        outside=[storage],
        invariants=[no_more_buckets_than_objects],
    )
