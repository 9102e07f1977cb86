"""What a pod asks of its node, by the API server's account or, failing that, the runtime's."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec

from corefit import documents
from corefit.agent.manage.containers import Container, pod_id
from corefit.errors import InputError
from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet
from corefit.objects.demand import Need
from corefit.objects.meta import Fields
from corefit.objects.pod import PROPOSED_CPUS, REQUIRE, Pod

_OUR_SCHEDULER = "corefit"


class Proposal(NamedTuple):
    cpus: Mapping[str, CpuSet]
    vouched: bool  # a scheduler bound the pod, and it is ours


class Claim(NamedTuple):
    id: str
    needs: tuple[Need, ...]  # every container, if the pod is of a kind that can be pinned
    require: str | None  # as annotated
    proposal: Proposal
    pod: Pod | None = None  # while the API server lists it
    ending: bool = False  # no container of it will start again
    done: frozenset[str] = frozenset()  # init containers that have succeeded
    ran: frozenset[str] = frozenset()  # containers that have been started before


class _Ending(Fields, frozen=True):
    exit_code: int = 0


class _State(Fields, frozen=True):
    terminated: _Ending | None = None


class _ContainerStatus(Fields, frozen=True):
    name: str = ""
    id: str = msgspec.field(default="", name="containerID")
    state: _State = _State()


class _Condition(Fields, frozen=True):
    type: str = ""


class _Status(Fields, frozen=True):
    conditions: tuple[_Condition, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()


class _Pod(Fields, frozen=True):
    status: _Status = _Status()


def read_claim(pod: Pod, raw: bytes | msgspec.Raw) -> Claim:
    status = documents.decode(raw, _Pod).status
    statuses = status.init_container_statuses + status.container_statuses
    needs = pod.spec.demand.containers if pod.spec.demand else ()
    succeeded = {each.name for each in statuses if each.state.terminated == _Ending(0)}
    # A Binding adds this condition. A pod that names its own node arrives without it.
    bound = _Condition("PodScheduled") in status.conditions
    return Claim(
        pod_id(pod.key, pod.kubelet_uid),
        needs if any(need.memory for need in needs) else (),
        pod.annotations.get(REQUIRE),
        _proposal(pod.annotations, bound and pod.spec.scheduler_name == _OUR_SCHEDULER),
        pod,
        pod.finished or pod.terminating,
        frozenset(need.name for need in needs if need.role == "init" and need.name in succeeded),
        frozenset(each.name for each in statuses if each.id),
    )


def infer_claim(id_: str, containers: Collection[Container]) -> Claim:
    """The runtime tells nothing of containers to come, so each holds CPUs only while it lives."""
    annotations = next((each.annotations for each in containers), {})
    needs = tuple(Need(each.name, memory=(("memory", each.size.memory),)) for each in containers)
    return Claim(id_, needs, annotations.get(REQUIRE), _proposal(annotations, False), ending=True)


def _proposal(annotations: Mapping[str, str], vouched: bool) -> Proposal:
    try:
        lists = msgspec.json.decode(annotations.get(PROPOSED_CPUS, "{}"), type=dict[str, str])
        return Proposal({name: cpuset.parse(text) for name, text in lists.items()}, vouched)
    except (msgspec.DecodeError, InputError):
        return Proposal({}, False)  # anyone can write the annotation, and the pod can do without
