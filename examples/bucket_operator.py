"""Keeps a bucket in a storage service for each Bucket. Its tests are in `test_bucket_operator.py`.

The service here is a folder on this machine: `python bucket_operator.py --root DIR`.
"""

import argparse
import asyncio
import contextlib
import shutil
from datetime import timedelta
from pathlib import Path
from typing import Protocol

from reconcilekit import (
    Client,
    Manager,
    Model,
    ObjectReconciler,
    Operator,
    Resource,
    Result,
    field,
    model,
    resource,
)


@model
class BucketSpec(Model):
    quota_gib: int = field(default=1, minimum=1, maximum=1024)


@model
class BucketStatus(Model):
    bucket_id: str | None = None
    observed_generation: int | None = None


@resource("examples.reconcilekit.dev/v1")
class Bucket(Resource):
    spec: BucketSpec = field(factory=BucketSpec)
    status: BucketStatus = field(factory=BucketStatus)


class Storage(Protocol):
    async def get_quota(self, bucket_id: str) -> int | None: ...

    async def put(self, bucket_id: str, quota_gib: int) -> None: ...

    async def remove(self, bucket_id: str) -> None: ...


class BucketReconciler(ObjectReconciler[Bucket]):
    # The finalizer is stored before `reconcile` first runs, so no bucket can outlive its object.
    finalizer = "examples.reconcilekit.dev/bucket"

    def __init__(self, client: Client, storage: Storage) -> None:
        super().__init__(client)
        self.storage = storage

    async def reconcile(self, bucket: Bucket) -> Result:
        if await self.storage.get_quota(id_of(bucket)) != bucket.spec.quota_gib:
            await self.storage.put(id_of(bucket), bucket.spec.quota_gib)
        bucket.status.bucket_id = id_of(bucket)
        bucket.status.observed_generation = bucket.metadata.generation
        await self.client.patch_status(bucket)
        # The storage service has no watch, so changes made behind our back are found by polling.
        return Result(requeue_after=timedelta(minutes=10))

    async def finalize(self, bucket: Bucket) -> None:
        await self.storage.remove(id_of(bucket))


def id_of(bucket: Bucket) -> str:
    """Derived, not drawn at random, so that a retry after a crash finds what the first attempt made."""
    return f"bucket-{bucket.metadata.uid}"


def add_controller(manager: Manager, storage: Storage) -> None:
    manager.controller(Bucket).complete(BucketReconciler(manager.client, storage))


class FolderStorage:
    def __init__(self, root: Path) -> None:
        self.root = root

    async def get_quota(self, bucket_id: str) -> int | None:
        with contextlib.suppress(FileNotFoundError, ValueError):
            return int(await asyncio.to_thread((self.root / bucket_id / "quota").read_text))
        return None

    async def put(self, bucket_id: str, quota_gib: int) -> None:
        await asyncio.to_thread((self.root / bucket_id).mkdir, parents=True, exist_ok=True)
        await asyncio.to_thread((self.root / bucket_id / "quota").write_text, str(quota_gib))

    async def remove(self, bucket_id: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            await asyncio.to_thread(shutil.rmtree, self.root / bucket_id)


def setup(manager: Manager) -> None:
    add_controller(manager, FolderStorage(manager.flags.root))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--root", type=Path, required=True, help="the folder that holds the buckets")
operator = Operator(setup, name="bucket-operator", groups=["examples.reconcilekit.dev"], parser=parser)

if __name__ == "__main__":
    operator.run()
