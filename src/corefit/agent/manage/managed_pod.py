"""One pod on the node: its request, its living containers, and so what it should hold now."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from corefit.agent.devices.checkpoint import DeviceCheckpoint
from corefit.agent.manage.containers import MOST_BY_SHARES, ContainerResources, RuntimeContainer
from corefit.agent.manage.requests import PodRequest, infer_request
from corefit.allocator.cachefit import Assignments
from corefit.objects.demand import Demand, Level, Need

LEVELS: dict[str | None, Level | None] = {
    None: None,
    "l3": "l3",
    "numa": "numa",
    "socket": "socket",
}


@dataclass(slots=True, eq=False)
class ManagedPod:
    id: str
    devices: DeviceCheckpoint
    stated: PodRequest | None = None  # What the API server last said of it.
    living: dict[str, RuntimeContainer] = field(default_factory=dict)  # created or running, by name
    # The spec changes before a resize, which may never happen, so the runtime's sizes count.
    sizes: dict[str, ContainerResources] = field(default_factory=dict)
    done: set[str] = field(default_factory=set)  # init containers that a later one has followed
    assignments: Assignments = field(default_factory=dict)  # What it holds.
    satisfied: Demand | None = None  # The demand that those meet in full, if they do.

    @property
    def request(self) -> PodRequest:
        return self.stated or infer_request(self.id, self.living.values())

    @property
    def demand(self) -> Demand:
        request = self.request
        needs = () if self.awaits_devices else map(self._beside_devices, self._needs(request))
        return Demand(tuple(needs), LEVELS.get(request.require))

    @property
    def uid(self) -> str:
        return self.id.rpartition("/")[2]

    @property
    def awaits_devices(self) -> bool:
        """Until the kubelet has picked its devices, any CPUs that it held could be wrong."""
        pod = self.stated and self.stated.pod
        if not (self.stated and pod and pod.spec.demand) or self.sizes or self.stated.ran:
            return False
        return self.devices.owes(self.uid, pod.spec.demand.containers)

    @property
    def gone(self) -> bool:
        return not (self.living or (self.stated and self.stated.pod))

    def lacks(self, name: str) -> bool:
        """Whether that container should be pinned, and is not."""
        wanted = (need.name for need in self.demand.containers if need.cpus)
        return name not in self.assignments and name in wanted

    def enter(self, container: RuntimeContainer) -> list[RuntimeContainer]:
        """Gives the containers that must have ended for this one to be made.

        The runtime can be late in saying so, and never says whether an init container succeeded.
        """
        name, needs = container.name, self.stated.needs if self.stated else ()
        ended = {name}
        for turn, need in enumerate(needs):
            if need.name == name:
                self.done.update(earlier.name for earlier in needs[:turn] if earlier.role == "init")
                if need.role == "init":  # the pod may be starting over, in a new sandbox
                    ended.update(later.name for later in needs[turn:])
                    self.done -= ended
                ended |= self.done
        replaced = [self.living.pop(each) for each in ended & self.living.keys()]
        self.living[name], self.sizes[name] = container, container.size
        return replaced

    def _needs(self, request: PodRequest) -> Iterator[Need]:
        for need in request.needs:
            over = request.ending or need.name in self.done or need.name in request.done
            if need.name in self.living or not over:
                size = self.sizes.get(need.name)
                yield _resized(need, size) if size else need

    def _beside_devices(self, need: Need) -> Need:
        """The policy is told where the plugins' devices are, in place of how many there are."""
        given = self.devices.of(self.uid, need.name)
        if not (given or need.devices):
            return need
        known = {*self.devices.registered, *(device.resource for device in given)}
        unknown = tuple((name, count) for name, count in need.devices if name not in known)
        return need._replace(devices=unknown, near=tuple(device.numa for device in given))


def _resized(need: Need, size: ContainerResources) -> Need:
    cpus = max(need.cpus, size.cpus) if size.cpus == MOST_BY_SHARES else size.cpus
    memory = tuple((name, size.memory if name == "memory" else n) for name, n in need.memory)
    return need._replace(cpus=cpus, memory=memory)
