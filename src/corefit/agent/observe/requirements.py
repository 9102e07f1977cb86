"""Pods whose `corefit.dev/require` the kubelet has broken. It knows nothing of the annotation."""

from collections.abc import Callable, Iterable, Iterator

from corefit.agent.events import Subject
from corefit.allocator.ledger import Ledger
from corefit.hardware import cpuset
from corefit.objects.pod import REQUIRE, Pod

_GROUPS = {"l3": "L3 caches", "numa": "NUMA nodes", "socket": "sockets"}


class Requirements:
    def __init__(self, warn: Callable[[Subject, str, str], None]) -> None:
        self._warn = warn
        self._checked: set[str] = set()

    def check(self, ledger: Ledger, holders: Iterable[Pod]) -> None:
        """Warn once of each pod. The ledger names the holders, and has all that they will get."""
        pods = {pod.uid: pod for pod in holders if pod.spec.require}
        for uid, pod in pods.items():
            if uid not in self._checked and (splits := "; ".join(_splits(ledger, pod))):
                asked = f"{REQUIRE}: {pod.spec.require}"
                self._warn(pod, "RequirementNotMet", f"the kubelet broke {asked}: {splits}")
        self._checked = set(pods)


def _splits(ledger: Ledger, pod: Pod) -> Iterator[str]:
    level = pod.spec.require or "l3"
    numa, sockets, l3 = ledger.policy.machine.levels
    groups = {"numa": numa, "socket": sockets, "l3": l3}[level]
    for grant in ledger.held.get(pod.key, ()):
        if (span := sum(1 for group in groups if group & grant.cpus)) > 1:
            cpus = cpuset.show(grant.cpus)
            yield f"container {grant.container} has CPUs {cpus}, in {span} {_GROUPS[level]}"
