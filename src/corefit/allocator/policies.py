"""The policy that some settings name."""

from functools import lru_cache

from msgspec.structs import replace

from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Policy
from corefit.allocator.settings import PolicyName, Settings
from corefit.hardware.machine import Machine

_NOW_PINNED = (
    "where cpuManagerPolicy is none, cachefit is assumed to pin what the static policy would, "
    "and to leave the reserved CPUs alone"
)
_NOW_STATIC = (
    "where cachefit runs already, the kubelet is assumed to run the static policy with the same "
    "settings, and one core reserved if none is"
)
_ONLY_COUNTED = "a node whose report does not name its CPUs keeps its kubelet under cachefit too"


@lru_cache(maxsize=1024)
def policy_for(machine: Machine, settings: Settings) -> Policy:
    """Like nodes get one object, and so share its memoised offers.

    Raises `InputError` for settings that cannot work on this machine.
    """
    if settings.policy == "cachefit":
        from corefit.allocator.cachefit import Cachefit

        return Cachefit(machine, settings)
    from corefit.allocator.kubelet.policy import KubeletPolicy

    return KubeletPolicy(machine, settings)


def emptied(ledger: Ledger, name: PolicyName) -> Ledger:
    """The same machine and settings under this policy, with nothing held."""
    machine, settings = ledger.policy.machine, ledger.policy.settings
    if settings.policy == name:
        return Ledger.empty(ledger.policy, ledger.device_ids)
    if not ledger.policy.names_cpus:
        room = Ledger.empty(ledger.policy).room
        return Ledger(ledger.policy, room, {}, (*settings.assumptions, _ONLY_COUNTED))
    assumed: tuple[str, ...] = (_NOW_PINNED,) if settings.cpu_policy == "none" else ()
    if name == "kubelet":
        assumed = (_NOW_STATIC,)
        settings = replace(settings, reserved_cpus=ledger.policy.reserved or machine.cores[0])
    assumed = settings.assumptions + assumed
    settings = replace(settings, policy=name, cpu_policy="static", assumptions=assumed)
    return Ledger.empty(policy_for(machine, settings), ledger.device_ids)
