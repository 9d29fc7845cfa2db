"""The kinds of batch/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from reconcilekit.api.deferred import DeferredModule
from reconcilekit.model import LabelSelector, Model, ObjectMeta, Resource, field, model, resource

if TYPE_CHECKING:
    import reconcilekit.api.core.v1 as core_v1
else:
    core_v1 = DeferredModule("reconcilekit.api.core.v1")

__all__ = [
    "CronJob",
    "CronJobSpec",
    "CronJobStatus",
    "Job",
    "JobCondition",
    "JobSpec",
    "JobStatus",
    "JobTemplateSpec",
    "PodFailurePolicy",
    "PodFailurePolicyOnExitCodesRequirement",
    "PodFailurePolicyOnPodConditionsPattern",
    "PodFailurePolicyRule",
    "SuccessPolicy",
    "SuccessPolicyRule",
    "UncountedTerminatedPods",
]


@model
class PodFailurePolicyOnExitCodesRequirement(Model):
    container_name: str | None = None
    operator: str
    values: list[int] = field(factory=list, required=True, list_type="set")


@model
class PodFailurePolicyOnPodConditionsPattern(Model):
    status: str = ""
    type: str


@model
class PodFailurePolicyRule(Model):
    action: str
    on_exit_codes: PodFailurePolicyOnExitCodesRequirement | None = None
    on_pod_conditions: list[PodFailurePolicyOnPodConditionsPattern] = field(factory=list)


@model
class PodFailurePolicy(Model):
    rules: list[PodFailurePolicyRule] = field(factory=list, required=True)


@model
class SuccessPolicyRule(Model):
    succeeded_count: int | None = None
    succeeded_indexes: str | None = None


@model
class SuccessPolicy(Model):
    rules: list[SuccessPolicyRule] = field(factory=list, required=True)


@model
class JobSpec(Model):
    active_deadline_seconds: int | None = None
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    completion_mode: str | None = None
    completions: int | None = None
    managed_by: str | None = None
    manual_selector: bool | None = None
    max_failed_indexes: int | None = None
    parallelism: int | None = None
    pod_failure_policy: PodFailurePolicy | None = None
    pod_replacement_policy: str | None = None
    selector: LabelSelector | None = None
    success_policy: SuccessPolicy | None = None
    suspend: bool | None = None
    template: core_v1.PodTemplateSpec = field(
        factory=lambda: core_v1.PodTemplateSpec.from_dict({}),
        required=True,
    )
    ttl_seconds_after_finished: int | None = None


@model
class JobTemplateSpec(Model):
    metadata: ObjectMeta = field(factory=ObjectMeta)
    spec: JobSpec = field(factory=JobSpec)


@model
class CronJobSpec(Model):
    concurrency_policy: str | None = None
    failed_jobs_history_limit: int | None = None
    job_template: JobTemplateSpec = field(factory=JobTemplateSpec, required=True)
    schedule: str
    starting_deadline_seconds: int | None = None
    successful_jobs_history_limit: int | None = None
    suspend: bool | None = None
    time_zone: str | None = None


@model
class CronJobStatus(Model):
    active: list[core_v1.ObjectReference] = field(factory=list)
    last_schedule_time: datetime | None = None
    last_successful_time: datetime | None = None


@resource("batch/v1", plural="cronjobs")
class CronJob(Resource):
    spec: CronJobSpec = field(factory=CronJobSpec, required=True)
    status: CronJobStatus = field(factory=CronJobStatus)


@model
class JobCondition(Model):
    last_probe_time: datetime | None = None
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str
    type: str


@model
class UncountedTerminatedPods(Model):
    failed: list[str] = field(factory=list, list_type="set")
    succeeded: list[str] = field(factory=list, list_type="set")


@model
class JobStatus(Model):
    active: int | None = None
    completed_indexes: str | None = None
    completion_time: datetime | None = None
    conditions: list[JobCondition] = field(factory=list)
    failed: int | None = None
    failed_indexes: str | None = None
    ready: int | None = None
    start_time: datetime | None = None
    succeeded: int | None = None
    terminating: int | None = None
    uncounted_terminated_pods: UncountedTerminatedPods | None = None


@resource("batch/v1", plural="jobs")
class Job(Resource):
    spec: JobSpec = field(factory=JobSpec)
    status: JobStatus = field(factory=JobStatus)
