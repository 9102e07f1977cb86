"""Burst on this machine's kernel, in cgroups made for the purpose."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry

from corefit.agent.bursting import Bursting
from corefit.agent.bursting.standalone import Standalone
from corefit.agent.cgroups import Cgroup
from corefit.burst.controller import TICK
from corefit.burst.node import CpuLoad, LoadState
from corefit.burst.strategy import BurstConfig, Overrides, Strategy
from tests.burst.pods import UID, container_id, pod

TOP = Cgroup.top(Path("/"))
OURS = f"corefit-test-{os.getpid()}"


@pytest.fixture
def make():
    """Makes a cgroup, and those above it, under ours. A busy one has a loop running in it."""
    with ExitStack() as stack:

        def make(name, quota, busy=False, controllers=("cpu", "cpuacct")):
            cgroup = TOP / OURS / name
            for each in [*reversed(cgroup.parents[:-1]), cgroup]:
                for folder in map(each.folder, controllers):
                    if not folder.exists():
                        if TOP.version == 2 and each != TOP / OURS:
                            (folder.parent / "cgroup.subtree_control").write_text("+cpu")
                        folder.mkdir()
                        stack.callback(folder.rmdir)
            cgroup.set_quota(quota)
            if busy:
                loop = stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
                stack.callback(loop.kill)
                for controller in controllers:
                    (cgroup.folder(controller) / "cgroup.procs").write_text(str(loop.pid))
            return cgroup

        try:
            if make("probe", 1000).bandwidth().burst is None:
                pytest.skip("needs Linux 5.14")
        except OSError:
            pytest.skip("needs to make cgroups with the cpu controller")
        yield make


@pytest.fixture
def idle_node(monkeypatch):
    monkeypatch.setattr(CpuLoad, "state", lambda *_: LoadState.IDLE)


def files(*cgroups):
    return [(now.quota, now.burst) for now in map(Cgroup.bandwidth, cgroups)]


def until(condition, tick=lambda: None):
    for _ in range(200):
        tick()
        if condition():
            return
        time.sleep(TICK)
    pytest.fail("it never happened")


def test_a_pod_is_raised_resized_down_and_restored_after_a_kill(make, idle_node):
    outer = make(f"kubepods/pod{UID}", 4000)
    inner = make(f"kubepods/pod{UID}/{container_id('app')}", 4000, busy=True)
    registry = CollectorRegistry()
    agent = Bursting(Path("/"), registry, pytest.fail, OURS)
    agent.configure(BurstConfig(Overrides("auto")))
    agent.update_pod(pod({"app": 40}))
    until(lambda: files(outer, inner) == [(12_000, 4000)] * 2, agent.tick)

    agent.before_resize(UID)
    inner.set_quota(2000)
    outer.set_quota(2000)
    agent.update_pod(pod({"app": 20}))
    until(lambda: files(outer, inner) == [(6000, 2000)] * 2, agent.tick)
    assert registry.get_sample_value("corefit_burst_failures_total") == 0

    successor = Bursting(Path("/"), CollectorRegistry(), pytest.fail, OURS)
    successor.update_pod(pod({"app": 20}))
    assert not successor.tick()
    assert files(outer, inner) == [(2000, 0)] * 2


def test_one_cgroup_is_raised_as_far_as_its_parent_allows(make, idle_node):
    make("service", 5000)
    cgroup, notes, reports = make("service/web", 2000, busy=True, controllers=["cpu"]), [], []
    standalone = Standalone(cgroup, 20, Strategy("auto"), notes.append)
    until(lambda: any(reports), lambda: reports.append(standalone.tick(time.monotonic())))
    assert files(cgroup) == [(5000, 2000)]
    assert reports[-1].cpus_used > 0
    assert "50m" in notes[0]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_command_restores_when_stopped(make, stop):
    cgroup = make("web", 25_000)
    flags = ["--limit", "250m", "--strategy", json.dumps({"cpuBurstPercent": 40})]
    command = [sys.executable, "-m", "corefit", "burst", cgroup.folder(), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            until(lambda: files(cgroup) == [(25_000, 10_000)])
        finally:
            process.send_signal(stop)
        assert "throttled" in process.communicate()[0]
    assert (process.returncode, files(cgroup)) == (0, [(25_000, 0)])
