"""Work out which CPUs a pod holds, when it is bound but its node has not said."""

from dataclasses import replace

from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Grant, Offer, Refusal
from corefit.hardware import cpuset
from corefit.objects.demand import Demand
from corefit.objects.pod import Pod

_REPLAYED = "the CPUs of running pods were inferred, by replaying them in start order"
_FORCED = "a running pod does not fit the node's settings, so its CPUs are a guess"


def start_order(pod: Pod) -> str:
    return pod.started or "not yet"


def replayed(ledger: Ledger, pod: Pod, reported: bool) -> Ledger:
    """After a report the replay is a prediction like any other. Without one it is an estimate."""
    demand = pod.spec.demand
    if demand is None or pod.key in ledger.held:
        return ledger
    answer = ledger.offer(demand)
    if isinstance(answer, Refusal) and demand.require:
        answer = ledger.offer(demand._replace(require=None))  # its scheduler need not have known
    if isinstance(answer, Refusal):
        if reported and pod.phase == "Pending":  # the node is about to reject it
            return ledger
        return _assuming(ledger, _FORCED).commit(pod.key, _any_cpus(ledger, demand))
    if answer.grants and not reported:
        ledger = _assuming(ledger, _REPLAYED)
    ledger = ledger.commit(pod.key, answer)
    return past_init(ledger, pod.key) if pod.phase == "Running" and not reported else ledger


def past_init(ledger: Ledger, pod_key: str) -> Ledger:
    """Once the pod's init containers have ended. The kubelet frees nothing then."""
    if ledger.policy.settings.policy == "cachefit":
        for grant in ledger.held.get(pod_key, ()):
            if grant.role == "init":
                ledger = ledger.finish_init(pod_key, grant.container)
    return ledger


def _assuming(ledger: Ledger, assumption: str) -> Ledger:
    return replace(ledger, assumptions=tuple(dict.fromkeys((*ledger.assumptions, assumption))))


def _any_cpus(ledger: Ledger, demand: Demand) -> Offer:
    free, grants = cpuset.members(ledger.free), []
    for need in demand.containers:
        if need.cpus and need.role != "init":
            grants.append(Grant(need.name, need.role, cpuset.of(free[: need.cpus])))
            del free[: need.cpus]
    return Offer(ledger.room, tuple(grants))
