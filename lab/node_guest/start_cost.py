"""What a pinned start costs the real runtime, as shared containers grow in number.

    lab/node_guest/isolated python -m lab.node_guest.start_cost [CONTAINERD_MAJOR]

The times are from containerd's log. The CPUs are emulated, so compare them only with each other.
"""

import json
import sys
import tempfile
from statistics import median

import yaml

from lab.node_guest import Guest
from tests.cluster import Cluster
from tests.node.conftest import CRD
from tests.node.pods import Pods, container, pod

SHARED = (0, 4, 8, 16)
RUNS = 3


def measure(guest):
    """For each number of shared containers: seconds in CreateContainer and in StartContainer."""
    pods, running = Pods(guest), 0
    guest.start_agent("--mode=manage")
    for shared in SHARED:
        if more := [container(f"c{number}") for number in range(running, shared)]:
            pods.start(pod(f"shared-{shared}", *more))
        running, runs = shared, []
        for _ in range(RUNS):
            pods.start(pod("pinned", container("app", 2)))
            runs.append([_last_call(guest, call) for call in ("CreateContainer", "StartContainer")])
            pods.delete("pinned")
        yield shared, *map(median, zip(*runs, strict=True))


def _last_call(guest, call):
    """containerd logs a line as it takes a call, and another as it returns."""
    lines = guest.run(f"journalctl -u containerd -o json -n 2 -g 'msg=.{call} '").splitlines()
    began, ended = sorted(int(json.loads(line)["__MONOTONIC_TIMESTAMP"]) for line in lines)
    return (ended - began) / 1e6


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        cluster.apply(yaml.safe_load(CRD.read_text()))
        with Guest(cluster, int(sys.argv[1]) if sys.argv[1:] else 2) as guest:
            for shared, create, start in measure(guest):
                print(f"{shared:3} shared: create {create:.2f} s, start {start:.2f} s", flush=True)
