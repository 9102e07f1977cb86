"""The annotation `corefit.dev/cpus`, in which the scheduler tells a node which CPUs it chose."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import msgspec

from corefit.errors import InputError
from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet
from corefit.objects.pod import PROPOSED_CPUS


class Proposal(NamedTuple):
    cpus: Mapping[str, CpuSet] = {}  # The key is the container's name.
    trusted: bool = False  # Our scheduler bound the pod, so the annotation is not its author's.

    @classmethod
    def read(cls, annotations: Mapping[str, str], trusted: bool = True) -> Self:
        """Anyone can write the annotation and a pod can do without it, so nonsense is ignored."""
        try:
            lists = msgspec.json.decode(annotations[PROPOSED_CPUS], type=dict[str, str])
            return cls({name: cpuset.parse(text) for name, text in lists.items()}, trusted)
        except (KeyError, msgspec.DecodeError, InputError):
            return cls()

    @property
    def annotations(self) -> dict[str, str]:
        lists = {name: cpuset.show(cpus) for name, cpus in self.cpus.items()}
        return {PROPOSED_CPUS: msgspec.json.encode(lists).decode()} if lists else {}
