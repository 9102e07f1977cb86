"""How Deployments, StatefulSets and DaemonSets replace their pods."""

from typing import NamedTuple

from corefit.objects.pod import Pod
from corefit.objects.workloads import Workload


class Rollout(NamedTuple):
    workload: Workload
    blank: Pod  # a pod of the new template, but for its name
    old: list[Pod]
    current: list[Pod]  # those that already have the new template
