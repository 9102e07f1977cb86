"""From the files and options that a user gives, to a scenario."""

from collections.abc import Sequence

from corefit.allocator.settings import PolicyName
from corefit.engine.profile import Profile
from corefit.hardware.machine import Machine
from corefit.objects import slips
from corefit.objects.meta import Event
from corefit.planner.pools import everywhere, read_pools
from corefit.planner.scenario import Scenario, compose, read_profile


def pose(
    written: Sequence[Event],
    pools: str | None,
    machine: str | Machine | None,
    kubelet_config: str | None,
    policy: PolicyName,
    nodes: int,
    config: str | None,
) -> Scenario:
    described, notes = read_pools(pools, policy) if pools else ([], [])
    if machine is not None:
        described.append(everywhere(machine, kubelet_config, policy, nodes))
    notes += dict.fromkeys(note for pool in described for note in pool.notes(written))
    notes += dict.fromkeys(slips.doubts(each for _, each in written))
    profile = read_profile(config) if config else Profile()
    return compose(written, described, profile)._replace(notes=notes)
