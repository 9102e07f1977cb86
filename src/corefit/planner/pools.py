"""Pools of like nodes: which nodes they are, their machine, and their kubelet's settings."""

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec.structs import replace

from corefit import documents
from corefit.allocator.allocatable import ASSUMED_BYTES_PER_CPU, allocatable
from corefit.allocator.config import for_version
from corefit.allocator.kubelet import versions
from corefit.allocator.ledger import Ledger
from corefit.allocator.policies import policy_for
from corefit.allocator.settings import PolicyName, Settings
from corefit.errors import InputError, within
from corefit.hardware import synthetic
from corefit.hardware.devices import as_counted
from corefit.hardware.machine import Machine
from corefit.objects.meta import Fields, WatchEvent
from corefit.objects.node import HOSTNAME, Node
from corefit.objects.pod import Pod
from corefit.objects.selectors import LABEL_OPERATORS, LabelSelector
from corefit.objects.workloads import Workload
from corefit.planner.kubelet_files import read_kubelet
from corefit.planner.machines import read_machine

# No source of a machine tells of its disks, so they are taken never to run out.
_AMPLE_DISK = {"ephemeral-storage": 1 << 50}


class Pool(NamedTuple):
    name: str
    selector: LabelSelector
    machine: Machine
    settings: Settings
    add: int = 0  # how many nodes to make up
    kubelet_version: str = ""  # of the nodes that report none

    def ledger(self, node: Node) -> Ledger:
        """The node's, with nothing on it."""
        settings = for_version(self.settings, node.kubelet_version or self.kubelet_version)
        if node.cpus not in (0, cpus := self.machine.online.bit_count()):
            doubt = f"a node has {node.cpus} CPUs, but the machine given for it has {cpus}"
            settings = replace(settings, assumptions=(*settings.assumptions, doubt))
        return Ledger.empty(policy_for(as_counted(self.machine, node.allocatable), settings))

    def new_nodes(self, taken: Container[str], width: int) -> Iterator[Node]:
        """As many as are wanted, with labels that put them in this pool."""
        labels = {"kubernetes.io/os": "linux"} | {
            each.key: each.values[0] if each.values else ""
            for each in self.selector.requirements
            if each.operator in ("In", "Exists")
        }
        size = allocatable(self.machine, self.settings) | _AMPLE_DISK
        cpus = self.machine.online.bit_count()
        names = (f"{self.name}-{number:0{width}}" for number in count(1))
        return (Node(n, labels | {HOSTNAME: n}, size, cpus) for n in names if n not in taken)

    def notes(self, written: Iterable[WatchEvent]) -> Iterator[str]:
        """What was assumed of the added nodes, for this input."""
        if not self.add:
            return
        if any(node.memory is None for node in self.machine.memory_nodes):
            yield f"added nodes are assumed to have {ASSUMED_BYTES_PER_CPU >> 30} GiB a CPU"
        pods = (each.template if isinstance(each, Workload) else each for _, each in written)
        if any(isinstance(p, Pod) and _AMPLE_DISK.keys() & p.spec.requests for p in pods):
            yield "added nodes are assumed to have enough ephemeral storage"


def added_nodes(pools: Sequence[Pool], taken: Iterable[str]) -> Iterator[Node]:
    """The nodes that the pools ask for, under names that are not taken."""
    names = set(taken)
    for pool in pools:
        for node in islice(pool.new_nodes(names, len(str(pool.add))), pool.add):
            if (found := pool_of(node, pools)) is not pool:
                raise InputError(
                    f"pool {pool.name}: its added node {node.name} would belong to "
                    + (f"pool {found.name}, which comes first" if found else "no pool")
                    + "; select each pool by a label of its own, other than the host name"
                )
            names.add(node.name)
            yield node


def pool_of(node: Node, pools: Sequence[Pool]) -> Pool | None:
    return next((pool for pool in pools if pool.selector.matches(node.labels)), None)


def everywhere(source: str | Machine, config: str | None, policy: PolicyName, add: int = 0) -> Pool:
    """The pool that `--machine` describes."""
    machine = source if isinstance(source, Machine) else read_machine(source)
    return Pool("node", LabelSelector(), *read_kubelet(config, machine, policy), add)


class _PoolSelector(LabelSelector, frozen=True, forbid_unknown_fields=True):
    """A misspelt field would otherwise select every node."""


class _PoolEntry(Fields, frozen=True, forbid_unknown_fields=True):
    """Users keep these in files, so names and defaults are kept for ever."""

    machine: str
    name: str = ""
    selector: _PoolSelector = _PoolSelector()
    kubelet_config: str | None = None
    kubelet_version: str | float = ""
    devices: str | None = None
    policy: PolicyName | None = None
    nodes: Annotated[int, msgspec.Meta(ge=0)] = 0


def read_pools(path: str, policy: PolicyName) -> tuple[list[Pool], list[str]]:
    """The pools, and notes. Paths are relative to the file. `policy` is the default."""
    folder, pools, notes = Path(path).parent, list[Pool](), list[str]()
    for number, entry in enumerate(documents.load(path, list[_PoolEntry]), 1):
        name = entry.name or f"pool{number}"
        with within(f"{path}: pool {entry.name or number}"):
            if any(pool.name == name for pool in pools):
                raise InputError("name: two pools have this name")
            for each in entry.selector.match_expressions:
                if each.operator not in LABEL_OPERATORS:
                    raise InputError(f"selector: {each.operator!r} is not a label operator")
            is_line = synthetic.recognises(entry.machine)
            source = entry.machine if is_line else str(folder / entry.machine)
            if not (is_line or entry.nodes) and _is_empty(Path(source)):
                notes.append(f"pool {name} is skipped until its machine is captured in {source}")
                continue
            config = entry.kubelet_config and str(folder / entry.kubelet_config)
            machine = read_machine(source, entry.devices and str(folder / entry.devices))
            pool = everywhere(machine, config, entry.policy or policy, entry.nodes)
            with within("kubeletVersion"):
                version = versions.stated(entry.kubelet_version) if entry.kubelet_version else ""
        pools.append(pool._replace(name=name, selector=entry.selector, kubelet_version=version))
    return pools, notes


def _is_empty(file: Path) -> bool:
    """As `corefit snapshot` leaves a machine's file."""
    with suppress(OSError, ValueError):  # the reader will say what is wrong
        return file.is_file() and not file.stat().st_size
    return False
