"""What a pod asks of its node, by the API server's account or, failing that, the runtime's."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec

from corefit import documents
from corefit.agent.manage.containers import RuntimeContainer, pod_id
from corefit.allocator.proposal import Proposal
from corefit.objects.demand import Need
from corefit.objects.meta import Fields
from corefit.objects.pod import REQUIRE, Pod


class PodRequest(NamedTuple):
    id: str
    needs: tuple[Need, ...]  # every container, if the pod is of a kind that can be pinned
    require: str | None  # as annotated
    proposal: Proposal
    pod: Pod | None = None  # while the API server lists it
    ending: bool = False  # no container of it will start again
    done: frozenset[str] = frozenset()  # init containers that have succeeded
    ran: frozenset[str] = frozenset()  # containers that have been started before


class _Terminated(Fields, frozen=True):
    exit_code: int = 0


class _CurrentState(Fields, frozen=True):
    terminated: _Terminated | None = None


class _ContainerProgress(Fields, frozen=True):
    name: str = ""
    id: str = msgspec.field(default="", name="containerID")
    state: _CurrentState = _CurrentState()


class _ConditionType(Fields, frozen=True):
    type: str = ""


class _PodProgress(Fields, frozen=True):
    conditions: tuple[_ConditionType, ...] = ()
    init_container_statuses: tuple[_ContainerProgress, ...] = ()
    container_statuses: tuple[_ContainerProgress, ...] = ()


class _PodWithProgress(Fields, frozen=True):
    status: _PodProgress = _PodProgress()


def read_request(pod: Pod, raw: bytes | msgspec.Raw, our_schedulers: Collection[str]) -> PodRequest:
    status = documents.decode(raw, _PodWithProgress).status
    statuses = status.init_container_statuses + status.container_statuses
    needs = pod.spec.demand.containers if pod.spec.demand else ()
    succeeded = {each.name for each in statuses if each.state.terminated == _Terminated(0)}
    # A Binding adds this condition. A pod that names its own node arrives without it.
    bound = _ConditionType("PodScheduled") in status.conditions
    return PodRequest(
        pod_id(pod.key, pod.kubelet_uid),
        needs if any(need.memory for need in needs) else (),
        pod.annotations.get(REQUIRE),
        Proposal.read(pod.annotations, bound and pod.spec.scheduler_name in our_schedulers),
        pod,
        pod.finished or pod.terminating,
        frozenset(need.name for need in needs if need.role == "init" and need.name in succeeded),
        frozenset(each.name for each in statuses if each.id),
    )


def infer_request(id_: str, containers: Collection[RuntimeContainer]) -> PodRequest:
    """The runtime tells nothing of containers to come, so each holds CPUs only while it lives."""
    annotations = next((each.annotations for each in containers), {})
    needs = tuple(Need(each.name, memory=(("memory", each.size.memory),)) for each in containers)
    proposal = Proposal.read(annotations, trusted=False)
    return PodRequest(id_, needs, annotations.get(REQUIRE), proposal, ending=True)
