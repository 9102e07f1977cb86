"""The fewest nodes of a pool to add, so that every pending pod fits."""

from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import cycle, islice

import msgspec
import numpy as np
from msgspec.structs import replace

from corefit import limits
from corefit.controllers.control_plane import play
from corefit.engine.columns import Ints
from corefit.engine.host import ABSENT, Host
from corefit.engine.shapes import shape_key
from corefit.objects.meta import WatchEvent
from corefit.objects.node import HOSTNAME, ZONE, Node
from corefit.objects.pod import Pod
from corefit.objects.policies import LimitRange, PriorityClass, RuntimeClass
from corefit.objects.selectors import matches
from corefit.objects.storage import PersistentVolumeClaim, StorageClass
from corefit.objects.workloads import Workload
from corefit.planner.capacity.headroom import Headroom
from corefit.planner.capacity.search import Failure, fewest
from corefit.planner.capacity.trial import Trial, place
from corefit.planner.pools import Pool, pool_of
from corefit.planner.scenario import Scenario
from corefit.planner.world import World

# How many placements may be spent on trying every number of nodes in turn.
EFFORT = 20_000
_PASSING_TAINTS = ("node.kubernetes.io/", "ToBeDeleted", "DeletionCandidate")


class Growth(msgspec.Struct, frozen=True, rename="camel"):
    pool: str
    add: int | None  # a plan with this many more nodes places every pod; none if none does
    at_least: int | None  # fewer cannot; it is below `add` if not all between were tried
    message: str = ""  # why no number helps


def growth(
    pool: Pool, pods: list[Pod], world: World, scenario: Scenario, headroom: Headroom
) -> Growth:
    grower = _Grower(pool, pods, world, scenario, headroom)
    most = limits.NODES - int(world.engine.cluster.columns.present.sum())
    if isinstance(least := grower.least(), Failure):
        return Growth(pool.name, None, None, least.message)
    cost = len(pods) + least + len(world.engine.cluster.hosts) // 10
    if isinstance(found := fewest(grower.attempt, least, most, EFFORT // cost), Failure):
        return Growth(pool.name, None, None, found.message)
    return Growth(pool.name, *found)


class _Grower:
    def __init__(
        self, pool: Pool, pods: list[Pod], world: World, scenario: Scenario, headroom: Headroom
    ) -> None:
        self._pool, self._pods, self._world, self._headroom = pool, pods, world, headroom
        self._engine, self._cluster = world.engine, world.engine.cluster
        nodes = [host.node for host in self._cluster.hosts if host.node is not ABSENT]
        self._models = _models([node for node in nodes if pool_of(node, scenario.pools) is pool])
        self._for_daemons = _for_daemons(scenario)

    def attempt(self, count: int) -> Failure | None:
        with Trial(self._world) as trial:
            added = self._add(count, trial)
            before = [len(host.pods) for host in added]
            if not (left := place(self._world, self._pods)):
                return None
            # With an idle node of each kind to go to, one more of the same is no use.
            kinds = len(self._models) or 1
            idle = {n % kinds: h for n, h in enumerate(added) if len(h.pods) == before[n]}
            if len(idle) < kinds:
                return Failure()
            return Failure(self._why(left[0], list(idle.values())))

    def least(self) -> int | Failure:
        """A bound from below: by each resource in all, and by each shape of pod alone."""
        headroom, old = self._headroom, self._cluster.columns.present.nonzero()[0]
        shapes: dict[Hashable, list[Pod]] = {}
        for pod in self._pods:
            shapes.setdefault(shape_key(pod), []).append(pod)
        with Trial(self._world) as trial:
            added = self._add(len(self._models) or 1, trial)
            new = np.array([host.row for host in added])
            least, wanted, usable = 1, Counter[str](), np.zeros(len(self._cluster.hosts), bool)
            for pod, *others in shapes.values():
                count, rows = 1 + len(others), headroom.eligible(pod)
                usable[rows] = True
                wanted.update({name: n * count for name, n in headroom.requests(pod).items()})
                copies, is_new = self._at_most(pod, rows), np.isin(rows, new)
                if (lacking := count - int(copies[~is_new].sum())) > 0:
                    if not (each := int(copies[is_new].max(initial=0))):
                        return Failure(self._why(pod, added))
                    least = max(least, -(-lacking // each))
            for name, amount in wanted.items():
                lacking = amount - sum(headroom.spare(name, old[usable[old]]).tolist())
                least = max(least, -(-lacking // max(1, int(headroom.spare(name, new).max()))))
            return least

    def _at_most(self, pod: Pod, rows: Ints) -> Ints:
        # Other pods may shift a kubelet's choice so that it happens to meet a requirement.
        demand = pod.spec.demand and pod.spec.demand._replace(require=None)
        copies = self._headroom.fill(pod, rows, demand).copies
        return copies.clip(max=1) if _one_to_a_node(pod) else copies

    def _add(self, count: int, trial: Trial) -> list[Host]:
        """New nodes, with their DaemonSets' pods on them."""
        nodes = list(islice(self._new_nodes(), count))
        for node in nodes:
            self._engine.put(node)
            self._engine.set_ledger(node.name, self._pool.ledger(node))
        if self._for_daemons:
            made = [
                each
                for _, each in play(self._for_daemons + [WatchEvent("LOADED", n) for n in nodes])
            ]
            trial.put(each for each in made if isinstance(each, PersistentVolumeClaim))
            place(self._world, [each for each in made if isinstance(each, Pod)])
        return [self._cluster.named[node.name] for node in nodes]

    def _new_nodes(self) -> Iterator[Node]:
        blanks = self._pool.new_nodes(self._cluster.named, len(str(self._pool.add)))
        if not self._models:
            return blanks
        return (
            replace(model, name=blank.name, labels=model.labels | {HOSTNAME: blank.name})
            for blank, model in zip(blanks, cycle(self._models))
        )

    def _why(self, pod: Pod, hosts: list[Host]) -> str:
        if veto := self._engine.shapes.of(pod).veto:
            return f"{pod.key} can go nowhere: {veto.message}"
        rows = [host.row for host in hosts]
        obstacles = self._engine.diagnose(pod).obstacles
        reasons = (each.reason for each in obstacles if np.isin(each.rows, rows).any())
        return f"{pod.key} does not fit a new node: {', '.join(dict.fromkeys(reasons))}"


def _models(members: list[Node]) -> list[Node]:
    """What a new node would be like: the pool's commonest kind, in each zone that has it."""
    kinds: dict[Hashable, list[Node]] = {}
    for node in members:
        taints = tuple(each for each in node.taints if not each.key.startswith(_PASSING_TAINTS))
        # Like machines differ by a few pages of memory.
        kind = taints, node.allocatable.get("cpu"), frozenset(node.allocatable)
        kinds.setdefault(kind, []).append(replace(node, taints=taints))
    zones: dict[str | None, list[Node]] = {}
    for node in max(kinds.values(), key=len, default=[]):
        zones.setdefault(node.labels.get(ZONE), []).append(node)
    smallest_first = sorted(zones.values(), key=len)
    return [replace(nodes[0], unschedulable=False, images=()) for nodes in smallest_first]


def _for_daemons(scenario: Scenario) -> list[WatchEvent]:
    """The DaemonSets, and what gives their pods defaults, as they are in the end."""
    kept: dict[tuple[str, str], WatchEvent] = {}
    for change, each in scenario.written:
        is_daemon = isinstance(each, Workload) and each.type == "DaemonSet"
        if is_daemon or isinstance(each, LimitRange | PriorityClass | RuntimeClass | StorageClass):
            kept[each.kind, each.key] = WatchEvent("LOADED", each)
            if change == "DELETED":
                del kept[each.kind, each.key]
    return list(kept.values())


def _one_to_a_node(pod: Pod) -> bool:
    return bool(pod.spec.host_ports) or any(
        term.topology_key == HOSTNAME
        and not (term.namespaces or term.namespace_selector or term.mismatch_label_keys)
        and term.label_selector
        and matches(term.label_selector.requirements, pod.labels)
        for term in pod.spec.affinity.pod_anti_affinity.required
    )
