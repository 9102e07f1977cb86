"""The Python API, which `corefit` exports. Answers are the commands' JSON, as typed objects."""

import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypeVar, get_args

import msgspec

from corefit import limits
from corefit.allocator.settings import PolicyName
from corefit.controllers.control_plane import play
from corefit.errors import InputError
from corefit.hardware import machine as hardware
from corefit.hardware import native
from corefit.hardware.native import Description as Machine
from corefit.objects.manifests import events_in, read_files
from corefit.objects.meta import WatchEvent
from corefit.objects.pod import Pod
from corefit.planner import machines
from corefit.planner.caveats import in_brief
from corefit.planner.cluster import SimulatedCluster
from corefit.planner.defrag import Defrag, find_moves
from corefit.planner.kubelet_files import read_ledger
from corefit.planner.pin import Node
from corefit.planner.pin import Result as Pinning
from corefit.planner.plan import Planner
from corefit.planner.question import pose
from corefit.planner.results import Plan
from corefit.planner.run import concluded
from corefit.planner.scenario import Scenario, SchedulerName

__all__ = [
    "Defrag",
    "InputError",
    "Machine",
    "Pinning",
    "Plan",
    "defrag",
    "pin",
    "plan",
    "read_machine",
]

_Answer = TypeVar("_Answer")
_Path: TypeAlias = str | os.PathLike[str]
_Input: TypeAlias = _Path | Mapping[str, Any]

log = logging.getLogger("corefit")


def read_machine(source: _Path | None = None) -> Machine:
    """What `corefit topology` reads: a file, a folder, an hwloc-style line, or this machine."""
    machine = machines.read_machine(_text(source))
    _tell(machine.assumptions)
    return native.describe(machine)


def pin(
    *inputs: _Input,
    machine: Machine | _Path | None = None,
    kubelet_config: _Path | None = None,
    policy: PolicyName = "kubelet",
    state: _Path | None = None,
) -> list[Pinning]:
    """Which CPUs pods would get on one node, in order. An input is a path or a manifest."""
    events = play(_events(inputs))
    pods = [each for _, each in events if isinstance(each, Pod)]
    config = _text(kubelet_config)
    ledger = read_ledger(_machine(machine), config, _checked(policy), _text(state), pods)
    results = (node := Node(ledger)).play(events)
    _tell(node.notes(results))
    return results


def plan(
    *inputs: _Input,
    pools: _Path | None = None,
    machine: Machine | _Path | None = None,
    kubelet_config: _Path | None = None,
    policy: PolicyName = "kubelet",
    nodes: int = 0,
    config: _Path | None = None,
    retry: bool = True,
) -> Plan:
    """Where each pending pod would go, and on which CPUs. An input is a path or a manifest."""
    scenario = _scenario(inputs, pools, machine, kubelet_config, policy, nodes, config)
    run = concluded(Planner(cluster := SimulatedCluster(scenario), retry).run(), cluster)
    _tell([*scenario.notes, *in_brief(run.plan.assumptions), *run.notes])
    return _unshared(run.plan, Plan)


def defrag(
    *inputs: _Input,
    pools: _Path | None = None,
    machine: Machine | _Path | None = None,
    kubelet_config: _Path | None = None,
    policy: PolicyName = "kubelet",
    nodes: int = 0,
    config: _Path | None = None,
    scheduler: SchedulerName | None = None,
    max_moves: int = 10,
    split: bool = False,
) -> Defrag:
    """The fewest evictions after which the waiting pods fit, and the evicted ones too."""
    if not 0 <= max_moves <= limits.MOVES:
        raise InputError(f"max_moves: must be from 0 to {limits.MOVES}")
    if scheduler not in (None, *get_args(SchedulerName)):
        raise InputError(f"scheduler: {scheduler!r} is not corefit or stock")
    scenario = _scenario(inputs, pools, machine, kubelet_config, policy, nodes, config)
    found, notes = find_moves(scenario.under(scheduler), max_moves, split)
    _tell([*scenario.notes, *in_brief(found.assumptions), *notes])
    return _unshared(found, Defrag)


def _scenario(
    inputs: Iterable[_Input],
    pools: _Path | None,
    machine: Machine | _Path | None,
    kubelet_config: _Path | None,
    policy: PolicyName,
    nodes: int,
    config: _Path | None,
) -> Scenario:
    if machine is None and (kubelet_config or nodes):
        raise InputError(f"{'nodes' if nodes else 'kubelet_config'}: needs a machine")
    if _checked(policy) != "kubelet" and machine is None and not pools:
        raise InputError("policy: needs a machine or pools")
    if nodes < 0:
        raise InputError("nodes: must be 0 or more")
    return pose(
        _events(inputs),
        _text(pools),
        None if machine is None else _machine_or_auto(machine),
        _text(kubelet_config),
        policy,
        nodes,
        _text(config),
    )


def _unshared(answer: _Answer, kind: type[_Answer]) -> _Answer:
    """Like pods share parts of their results with a cache, which a caller must not reach."""
    return msgspec.json.decode(msgspec.json.encode(answer), type=kind)


def _events(inputs: Iterable[_Input]) -> list[WatchEvent]:
    events: list[WatchEvent] = []
    for number, each in enumerate(inputs, 1):
        if isinstance(each, Mapping):
            events += events_in(msgspec.json.encode(dict(each)), f"input {number}")
        else:
            events += read_files([os.fspath(each)], log.warning)
    return events


def _machine_or_auto(given: Machine | _Path) -> hardware.Machine | str:
    return machines.read_unless_auto(given) if isinstance(given, str) else _machine(given)


def _machine(given: Machine | _Path | None) -> hardware.Machine:
    if isinstance(given, Machine):
        return native.parse(msgspec.json.encode(given))
    return machines.read_machine(_text(given))


def _checked(policy: PolicyName) -> PolicyName:
    if policy not in get_args(PolicyName):
        raise InputError(f"policy: {policy!r} is not one of {', '.join(get_args(PolicyName))}")
    return policy


def _text(path: _Path | None) -> str | None:
    return None if path is None else os.fspath(path)


def _tell(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        log.warning("%s", note)
