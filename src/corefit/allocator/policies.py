"""The policy that some settings name."""

from functools import lru_cache

from corefit.allocator.offer import Policy
from corefit.allocator.settings import Settings
from corefit.hardware.machine import Machine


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
