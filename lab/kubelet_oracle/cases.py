"""Recorded cases in corefit's terms, and where corefit differs from them."""

import json
import lzma
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from corefit.allocator import checkpoints
from corefit.allocator.config import for_version, settings_from
from corefit.allocator.ledger import Ledger
from corefit.allocator.policies import policy_for
from corefit.allocator.settings import Settings
from corefit.errors import InputError
from corefit.hardware import cpuset
from corefit.hardware.machine import Machine
from corefit.objects.meta import WatchEvent
from corefit.objects.pod import Pod, read_pod
from corefit.planner.pin import OneNode
from lab.kubelet_oracle import fake_api
from lab.kubelet_oracle import machine as machines


class Step(NamedTuple):
    pod: Pod
    expect: dict | None  # the kubelet's verdict; None when the pod is removed

    @property
    def event(self) -> WatchEvent:
        return WatchEvent("DELETED" if self.expect is None else "ADDED", self.pod)


class Case(NamedTuple):
    name: str
    recorded: dict

    @property
    def machine(self) -> Machine:
        return machines.as_machine(machines.of_case(self.recorded))

    @property
    def settings(self) -> Settings:
        config = {"kind": "KubeletConfiguration"} | self.recorded["kubeletConfig"]
        settings = settings_from([json.dumps(config).encode()], "kubelet")
        return for_version(settings, self.recorded.get("kubeletVersion", ""))

    @property
    def steps(self) -> Iterator[Step]:
        pods = {}
        for step in self.recorded.get("steps", ()):
            if "remove" in step:
                yield Step(pods[step["remove"]], None)
            else:
                pod = read_pod(json.dumps(step["add"]).encode())
                pods[pod.name] = pod = pod.replace(uid=fake_api.uid(pod.name))
                yield Step(pod, step["expect"])

    def files(self, key: str) -> dict[str, bytes]:
        """The checkpoints under `startState` or `state`."""
        return {name: text.encode() for name, text in self.recorded.get(key, {}).items()}

    def start(self) -> Ledger:
        policy = policy_for(self.machine, self.settings)
        files = self.files("startState")
        return checkpoints.restore(policy, files) if files else Ledger.empty(policy)


def read(path: Path) -> list[Case]:
    return [
        Case(each["name"], each)
        for each in map(json.loads, lzma.decompress(path.read_bytes()).splitlines())
    ]


def write(path: Path, recordings: Iterable[dict]) -> None:
    path.write_bytes(lzma.compress(msgspec.json.Encoder().encode_lines(recordings)))


def difference(case: Case) -> str | None:
    """The first thing that corefit predicts otherwise than the kubelet decided."""
    refused = case.recorded.get("refused")
    try:
        node = OneNode(case.start())
    except InputError as error:
        return None if refused else f"the kubelet starts, but corefit says: {error}"
    if refused:
        return f"corefit starts, but the kubelet says: {refused}"
    if (reserved := cpuset.show(node.ledger.policy.reserved)) != case.recorded["reserved"]:
        return f"reserved is {reserved}, the kubelet's is {case.recorded['reserved']}"
    steps = list(case.steps)
    results = msgspec.to_builtins(node.play(step.event for step in steps))
    for result, step in zip(results, (step for step in steps if step.expect), strict=True):
        if _either_page_size(result, step.expect):
            continue
        for key, value in step.expect.items():
            if result[key] != value:
                return f"{step.pod.name}: {key} is {result[key]!r}, the kubelet's is {value!r}"
    return None


def _either_page_size(result: dict, expect: dict) -> bool:
    """Short of two sizes of huge page, the kubelet names whichever a Go map yields first."""
    ours, its = (each.get("reason", "").removeprefix("OutOf") for each in (result, expect))
    both = ours != its and ours.startswith("hugepages-") and its.startswith("hugepages-")
    return both and f"requests {its}:" in result["advice"]
