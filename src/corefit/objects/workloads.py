"""Workloads: objects that ask for replicas of a pod template."""

from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Raw, field

from corefit import documents
from corefit.errors import InputError, within
from corefit.objects.meta import Fields, Namespaced, Owner
from corefit.objects.pod import REQUIRE, Pod, read_pod
from corefit.objects.selectors import LabelSelector, Selector, equal_to
from corefit.objects.volumes import ClaimTemplate

_Count = Annotated[int, Meta(ge=0)]


class Workload(msgspec.Struct, frozen=True):
    kind: ClassVar[str] = "Workload"
    type: str  # Deployment, StatefulSet and so on
    namespace: str
    name: str
    selector: Selector
    template: Pod
    replicas: int  # how many should be running now
    owner: Owner | None = None
    first_ordinal: int = 0
    claim_templates: tuple[ClaimTemplate, ...] = ()

    @property
    def key(self) -> str:
        return workload_key(self.type, self.namespace, self.name)


def workload_key(type: str, namespace: str, name: str) -> str:
    return f"{type} {namespace}/{name}"


class _Ordinals(Fields, frozen=True):
    start: _Count = 0


class _JobTemplate(Fields, frozen=True):
    spec: "_WorkloadSpec"


class _WorkloadSpec(Fields, frozen=True):
    template: Raw = Raw()
    selector: dict[str, Any] = {}
    replicas: _Count = 1
    ordinals: _Ordinals = _Ordinals()
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()
    parallelism: _Count = 1
    completions: _Count | None = None
    suspend: bool = False
    job_template: _JobTemplate | None = None


class _JobCondition(Fields, frozen=True):
    type: str = ""
    status: str = ""


class _WorkloadStatus(Fields, frozen=True):
    succeeded: int = 0
    conditions: tuple[_JobCondition, ...] = ()


class WorkloadFields(Namespaced, frozen=True):
    spec: _WorkloadSpec = field(default_factory=_WorkloadSpec)
    status: _WorkloadStatus = _WorkloadStatus()


def read_workload(type: str, document: bytes | Raw) -> Workload:
    given = documents.decode(document, WorkloadFields)
    spec, place = given.spec, "spec.template"
    if type == "CronJob":
        spec = spec.job_template.spec if spec.job_template else _WorkloadSpec()
        place = "spec.jobTemplate.spec.template"
    with within(place):
        if bytes(spec.template) in (b"", b"null"):
            raise InputError("a workload needs a pod template")
        template = read_pod(spec.template)
    misplaced = REQUIRE in given.metadata.annotations and REQUIRE not in template.annotations
    if misplaced and not given.metadata.uid:
        raise InputError(f"metadata.annotations[{REQUIRE}]: pods read it from {place}.metadata")
    replicas = _job_size(spec, given.status) if type.endswith("Job") else spec.replicas
    if given.spec.suspend or given.metadata.deletion_timestamp:
        replicas = 0
    selector = msgspec.json.encode(spec.selector)
    if type == "ReplicationController":
        requirements = equal_to(documents.decode(selector, dict[str, str], field="spec.selector"))
    else:
        requirements = documents.decode(selector, LabelSelector, field="spec.selector").requirements
    return Workload(
        type,
        given.namespace,
        given.metadata.name or given.metadata.generate_name,
        requirements or equal_to(template.labels),
        template,
        replicas,
        given.metadata.controller,
        spec.ordinals.start,
        spec.volume_claim_templates,
    )


def _job_size(spec: _WorkloadSpec, status: _WorkloadStatus) -> int:
    ended = any(c.type in ("Complete", "Failed") and c.status == "True" for c in status.conditions)
    if ended or spec.suspend:
        return 0
    if spec.completions is None:  # a work queue: after one success no more pods start
        return 0 if status.succeeded else spec.parallelism
    return max(0, min(spec.parallelism, spec.completions - status.succeeded))
