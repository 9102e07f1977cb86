"""From the files and options that a user gives, to a scenario."""

from collections.abc import Sequence

from msgspec import Raw

from corefit import documents
from corefit.allocator.settings import PolicyName
from corefit.engine import Profile, parse_config
from corefit.errors import InputError, within
from corefit.hardware.machine import Machine
from corefit.hardware.sources import AUTO
from corefit.objects import slips
from corefit.objects.meta import WatchEvent
from corefit.objects.node import Node
from corefit.planner.pool_files import read_pools
from corefit.planner.pools import by_instance_type, everywhere
from corefit.planner.scenario import Scenario, compose

OBJECTS, POOLS = "cluster.json", "pools.yaml"  # in a snapshot's folder


def pose(
    written: Sequence[WatchEvent],
    pools: str | None,
    machine: str | Machine | None,
    kubelet_config: str | None,
    policy: PolicyName,
    nodes: int,
    config: str | None,
) -> Scenario:
    given = list({each.key: each for _, each in written if isinstance(each, Node)}.values())
    described, notes = read_pools(pools, policy, given) if pools else ([], [])
    if machine == AUTO:
        typed, unknown = by_instance_type(
            given, described, lambda each: everywhere(each, kubelet_config, policy), nodes
        )
        described, notes = described + typed, notes + unknown
    elif machine is not None:
        described.append(everywhere(machine, kubelet_config, policy, nodes))
    notes += dict.fromkeys(note for pool in described for note in pool.notes(written))
    notes += dict.fromkeys(slips.doubts(each for _, each in written))
    profile = _read_profile(config) if config else Profile()
    scenario = compose(written, described, profile)
    return scenario._replace(notes=[*notes, *scenario.notes])


def _read_profile(path: str) -> Profile:
    """The profile in a KubeSchedulerConfiguration. Of several, it is the one named corefit."""
    document = bytes(documents.load(path, Raw))
    with within(path):
        config = parse_config(document)
        if config.extenders:
            raise InputError("extenders: only the live scheduler can call them")
        first, *others = config.profiles.values()
        if "corefit" not in config.profiles and any(each != first for each in others):
            raise InputError("profiles: a plan uses one; keep only that, or name it corefit")
    return config.profiles.get("corefit", first)
