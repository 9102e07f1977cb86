"""Pods on one node, in the order given."""

from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from corefit.allocator.allocatable import allocatable, memory_assumptions
from corefit.allocator.kubelet.refusals import REJECTED
from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Grant, Offer, Refusal
from corefit.hardware import cpuset
from corefit.objects import quantity
from corefit.objects.meta import WatchEvent
from corefit.objects.pod import Pod


class Result(msgspec.Struct, kw_only=True, rename="camel"):
    pod: str
    admitted: bool
    reason: str = ""
    message: str = ""
    advice: str = ""
    cpus: dict[str, str] = {}  # these two are by container
    memory_nodes: dict[str, str] = {}
    devices: dict[str, dict[str, list[str]]] = {}  # ids, by container and resource
    shared: str
    warnings: tuple[str, ...] = ()
    certainty: str
    assumptions: tuple[str, ...]


class Node:
    """A ledger, and the kubelet's count of requests against what is allocatable."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.settings = ledger.policy.settings
        self.allocatable = allocatable(ledger.policy.machine, self.settings)
        self.requests = {pod: _at_least(grants) for pod, grants in ledger.held.items()}

    def play(self, events: Iterable[WatchEvent]) -> list[Result]:
        """A result for each pod as it arrives. One that is deleted or ends frees what it held."""
        results, present = [], set()
        for change, pod in events:
            if not isinstance(pod, Pod):
                continue
            if change == "DELETED" or pod.finished:
                present.discard(pod.key)
                self.requests.pop(pod.key, None)
                self.ledger = self.ledger.release(pod.key)
            elif pod.key not in present:
                present.add(pod.key)
                results.append(self._result(pod, self._admit(pod)))
        return results

    def notes(self, results: list[Result]) -> Iterator[str]:
        """What a reader should know of these results."""
        yield from self.ledger.assumptions
        yield from (each for result in results for each in result.assumptions)
        if self.settings.cpu_policy == "none":
            yield "cpuManagerPolicy is none, so the kubelet pins nothing"
        if not results:
            yield "the input has no pods to place"

    def _admit(self, pod: Pod) -> Offer | Refusal:
        """The kubelet assigns CPUs before it counts requests, so their refusal comes first."""
        ledger, demand = self.ledger, pod.spec.demand
        if pod.key in ledger.held:  # it is in the checkpoint
            self.requests[pod.key] = pod.spec.requests
            return Offer(ledger.room, ledger.held[pod.key])
        answer = ledger.offer(demand) if demand else Offer(ledger.room, ())
        if isinstance(answer, Offer) and (shortage := self._shortage(pod)):
            answer = shortage._replace(partial=answer.grants)
        if isinstance(answer, Refusal):
            self.ledger = ledger.after_rejection(answer.partial)
        else:
            self.ledger = ledger.commit(pod.key, answer)
            self.requests[pod.key] = pod.spec.requests
        return answer

    def _shortage(self, pod: Pod) -> Refusal | None:
        """Disks are not counted, and the device manager has already counted devices.

        The kubelet names the first shortage. Of two sizes of huge page, it names one at random.
        """
        wanted, shortages = {**pod.spec.requests, "pods": 1}, []
        pages = sorted(resource for resource in wanted if resource.startswith("hugepages-"))
        for resource in ("pods", "cpu", "memory", *pages):
            used = sum({**each, "pods": 1}.get(resource, 0) for each in self.requests.values())
            asked, capacity = wanted.get(resource, 0), self.allocatable.get(resource, 0)
            if asked and asked > capacity - used:
                shortages.append(_out_of(resource, asked, used, capacity))
        if not shortages:
            return None
        advice = " ".join(shortage.advice for shortage in shortages)
        counted = shortages[0].reason in ("OutOfpods", "OutOfcpu")
        assumptions = () if counted else memory_assumptions(self.ledger.policy.machine)
        return shortages[0]._replace(advice=advice, assumptions=assumptions)

    def _result(self, pod: Pod, answer: Offer | Refusal) -> Result:
        ledger = self.ledger
        assumptions = ledger.assumptions + answer.assumptions
        result = Result(
            pod=pod.key,
            admitted=isinstance(answer, Offer),
            shared=cpuset.show(ledger.room.shared) if self.settings.cpu_policy == "static" else "",
            certainty="estimated" if assumptions else "exact",
            assumptions=assumptions,
        )
        if isinstance(answer, Refusal):
            result.reason, result.message = answer.reason, answer.message
            result.advice = answer.advice
            return result
        result.warnings = answer.warnings
        for container, _, cpus, blocks, devices in answer.grants:
            if devices:
                result.devices[container] = ledger.named(devices)
            if cpus:
                result.cpus[container] = cpuset.show(cpus)
            if nodes := cpuset.of(node for block in blocks for node in block.nodes):
                result.memory_nodes[container] = cpuset.show(nodes)
        return result


def _out_of(resource: str, asked: int, used: int, capacity: int) -> Refusal:
    needs, left = (quantity.show(resource, n) for n in (asked, max(capacity - used, 0)))
    setting = {
        "pods": "maxPods and podsPerCore",
        "cpu": "reservedSystemCPUs, kubeReserved and systemReserved",
        "memory": "kubeReserved, systemReserved and evictionHard",
    }.get(resource, "the huge pages that the kernel has set aside")
    return Refusal(
        f"OutOf{resource}",
        f"{REJECTED}Node didn't have enough resource: {resource}, requested: {asked}, "
        f"used: {used}, capacity: {capacity}",
        f"had too little {resource}",
        f"The pod requests {resource}: {needs}, and {left} is left. That depends on {setting}.",
    )


def _at_least(grants: tuple[Grant, ...]) -> dict[str, int]:
    """A pod known only from a checkpoint requests its bound memory and its largest container."""
    requests = Counter(cpu=1000 * max((grant.cpus.bit_count() for grant in grants), default=0))
    for block in (block for grant in grants for block in grant.blocks):
        requests[block.resource] += sum(block.amounts)
    return requests
