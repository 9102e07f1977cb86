import asyncio
import errno
import json
import os
import random
import shutil

import pytest
from prometheus_client import CollectorRegistry

from corefit.agent import cgroups
from corefit.agent.bursting import Bursting
from corefit.burst.controller import HOLD, TICK
from corefit.burst.strategy import BurstConfig, read_config
from tests.agent.cgroup_tree import Tree
from tests.burst.pods import UID, container_id, pod

LIMITS = {"proxy": 100, "app": 250}
BASE = [(350, 0), (100, 0), (250, 0)]
AT_REST = [(350, 350), (100, 100), (250, 250)]
RAISED = [(850, 350), (100, 100), (750, 250)]


def web(limits=LIMITS, **rest):
    return pod(limits, sidecars=["proxy"], **rest)


def config(policy="auto", **fields):
    return read_config(json.dumps({"clusterStrategy": {"policy": policy, **fields}}).encode())


class Node:
    """A node with one pod, and an agent on it."""

    def __init__(self, tree):
        self.tree, self.ticks, self.busy, self.load, self.events = tree, 0, 0, 10, []
        self.pod, self.proxy, self.app = tree.add_pod(350, LIMITS)
        (tree.root / "proc").mkdir()
        (tree.root / "proc/stat").touch()

    def start(self, settings, raw=None):
        """Any earlier agent is as if killed."""
        self.registry = CollectorRegistry()
        warn = lambda pod, *what: self.events.append((pod.name, *what))  # noqa: E731
        self.agent = Bursting(self.tree.root, self.registry, warn, clock=lambda: self.ticks * TICK)
        self.agent.configure(settings)
        self.agent.update_pod(raw or web())
        return self.wait(1.3)

    def wait(self, seconds=TICK):
        for _ in range(round(seconds / TICK)):
            self.ticks, self.busy = self.ticks + 1, self.busy + self.load
            with (self.tree.root / "proc/stat").open("r+") as file:
                file.write(f"cpu0 {self.busy} 0 0 {100 * self.ticks - self.busy} 0 0 0 0\n")
            self.agent.tick()
        return self.files

    def throttle(self):
        self.tree.use(self.app, 25_000, throttled=1)
        return self.wait()

    def tell(self, raw):
        self.agent.update_pod(raw)
        return self.wait()

    @property
    def files(self):
        return [self.tree[name] for name in (self.pod, self.proxy, self.app)]


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def node(request, tmp_path, monkeypatch):
    node = Node(Tree(tmp_path, monkeypatch, request.param))
    yield node
    assert node.tree.refused == []


@pytest.fixture
def raised(node):
    assert node.start(config()) == AT_REST
    assert node.throttle() == RAISED
    return node


def test_a_raised_quota_is_written_once_and_decays(raised):
    raised.tree.written.clear()
    assert raised.wait(HOLD - 1) == RAISED
    assert raised.tree.written == []
    assert raised.wait(2) == AT_REST


def test_throttling_of_the_pod_alone_counts(node):
    node.start(config())
    node.tree.use(node.app, 20_000)
    node.wait()
    node.tree.use(node.app, 1000)
    node.tree.use(node.pod, 0, throttled=1)
    assert node.wait() == RAISED


def test_overload_returns_to_base(raised):
    raised.load = 100
    assert raised.wait(2) == raised.throttle() == AT_REST
    assert raised.registry.get_sample_value("corefit_burst_node_state", {"state": "overload"})


def test_a_quota_that_the_runtime_reset_is_raised_again(raised):
    raised.tree.set(raised.app, quota=25_000)
    assert raised.wait(1.1) == RAISED


def test_metrics_show_the_files(raised):
    labels = {"namespace": "default", "pod": "web", "container": "app"}
    value = raised.registry.get_sample_value
    assert value("corefit_burst_quota_cpus", labels) == 0.75
    assert value("corefit_burst_quota_cpus", labels | {"container": ""}) == 0.85
    assert value("corefit_burst_throttled_periods_total", labels) == 1
    assert value("corefit_burst_node_state", {"state": "idle"}) == 1


@pytest.mark.parametrize(
    "turn_off",
    [
        lambda agent: agent.configure(BurstConfig()),
        lambda agent: agent.delete_pod(UID),
        lambda agent: agent.update_pod(
            web(annotations={"koordinator.sh/cpuBurst": '{"policy": "none"}'})
        ),
    ],
)
def test_turning_off_restores(raised, turn_off):
    turn_off(raised.agent)
    assert raised.wait() == raised.throttle() == BASE
    assert "user.corefit.burst" not in os.listxattr(raised.tree.folder(raised.pod))


def test_the_nodes_labels_choose_its_strategy(node):
    layer = {"nodeSelector": {"matchLabels": {"pool": "web"}}, "policy": "auto"}
    assert node.start(read_config(json.dumps({"nodeStrategies": [layer]}).encode())) == BASE
    node.agent.set_labels({"pool": "web"})
    assert node.wait() == AT_REST


def test_cancelling_restores_for_good(raised):
    async def briefly():
        task = asyncio.create_task(raised.agent.run())
        await asyncio.sleep(0)
        assert raised.files == RAISED
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(briefly())
    raised.agent.container_started(UID, "app", container_id("app"))
    assert raised.files == BASE


@pytest.mark.parametrize(("settings", "left"), [(config(), AT_REST), (BurstConfig(), BASE)])
def test_a_restart_after_a_kill_leaves_nothing_raised(raised, settings, left):
    refused = web(asked={"app": 64_000}, conditions=["PodResizePending"])
    assert raised.start(settings, refused) == left


@pytest.mark.parametrize("settings", [BurstConfig(), config("none")])
def test_an_agent_that_never_burst_writes_nothing_and_sleeps(node, settings):
    node.tree.set(node.pod, quota=90_000, burst=1000)  # someone else's doing
    node.start(settings, web(annotations={"corefit.dev/cpu-burst": "{bad"}))
    node.agent.container_started(UID, "app", container_id("app"))
    node.agent.before_resize(UID)
    assert not node.agent.tick()
    node.agent.delete_pod(UID)
    assert node.tree.written == node.events == []


def test_where_cgroups_take_no_mark_an_explicit_none_restores(node, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(os, "getxattr", unsupported)
    node.start(config())
    assert node.throttle() == node.start(BurstConfig()) == RAISED
    assert node.start(config("none")) == BASE


def test_a_read_only_mount_is_reported_once_and_tried_again(node, caplog):
    node.tree.read_only = True
    assert node.start(config()) == BASE
    assert caplog.text.count("Read-only") == 1
    assert node.registry.get_sample_value("corefit_burst_failures_total") == 2
    node.tree.read_only = False
    assert node.wait(1.1) == AT_REST


def test_a_container_that_vanishes_does_not_hold_its_pod_up(raised, caplog):
    shutil.rmtree(raised.tree.folder(raised.app))
    del raised.tree.quotas[raised.app]
    raised.app = raised.proxy
    assert raised.wait(1.3)[0] == (350, 100)
    assert caplog.text == ""


def test_a_bad_annotation_gets_one_event_and_the_nodes_settings(node):
    bad = web(annotations={"corefit.dev/cpu-burst": '{"policy": "fast"}'})
    node.start(config(), bad)
    node.tell(bad)
    assert node.throttle() == RAISED
    [(name, reason, message)] = node.events
    assert (name, reason) == ("web", "InvalidCPUBurst")
    assert "'fast'" in message


def test_turning_the_annotation_off_and_on_does_not_refill_the_bucket(node):
    node.start(config(cfsQuotaBurstPeriodSeconds=1))
    assert node.throttle() == RAISED
    node.tree.use(node.app, 2_000_000)
    assert node.wait() == AT_REST
    node.tell(web(annotations={"corefit.dev/cpu-burst": '{"policy": "none"}'}))
    node.tell(web())
    assert node.throttle() == AT_REST


def test_a_pinned_container_is_left_alone(node):
    (node.tree.folder(node.app, "cpuset") / "cpuset.cpus").write_text("2\n")
    (node.tree.folder(node.proxy, "cpuset") / "cpuset.cpus").write_text("0-1\n")
    node.start(config())
    node.agent.set_pinned(0b1100)
    assert node.throttle() == [(350, 100), (100, 100), (250, 0)]


def test_a_container_has_burst_at_its_start_before_the_status_names_it(node):
    pending = json.loads(web())
    del pending["status"]
    assert node.start(config(), json.dumps(pending).encode()) == BASE
    node.agent.container_started(UID, "app", container_id("app"))
    assert node.files == [(350, 250), (100, 0), (250, 250)]


def test_cruns_inner_cgroup_moves_too(node):
    inner = node.tree.add(f"{node.app}/container", 250)
    node.start(config())
    node.tree.use(inner, 25_000, throttled=1)
    assert (node.wait(), node.tree[inner]) == (RAISED, (750, 250))


@pytest.mark.parametrize("limit", [50, 500, 2000])
@pytest.mark.parametrize("first", ["watch", "runtime"])
def test_a_resize_goes_through(raised, limit, first):
    tree, total = raised.tree, 100 * (limit + 100)
    resizing = web(asked={"app": limit}, conditions=["PodResizeInProgress"])
    if first == "watch":
        raised.tell(resizing)
    # The kubelet's order. It compares the pod's new quota with the file.
    if total > tree.quotas[raised.pod]:
        tree.set(raised.pod, quota=total)
    if first == "runtime":
        raised.agent.before_resize(UID)
    raised.throttle()
    tree.set(raised.app, quota=100 * limit)
    tree.set(raised.pod, quota=total)
    raised.wait(1)
    raised.tell(resizing)
    assert raised.wait(3) == [(limit + 100, 0), (100, 0), (limit, 0)]
    raised.tell(web(LIMITS | {"app": limit}))
    assert raised.wait(HOLD) == [(limit + 100,) * 2, (100, 100), (limit, limit)]


def test_a_pod_quota_that_missed_a_resize_is_put_right(raised):
    raised.tree.set(raised.app, burst=0, quota=5000)
    raised.tell(web(LIMITS | {"app": 50}))
    assert raised.wait(HOLD + 1) == [(150, 150), (100, 100), (50, 50)]


def test_without_kernel_burst_auto_raises_the_quota_and_says_so_once(tmp_path, monkeypatch, caplog):
    node = Node(Tree(tmp_path, monkeypatch, 1, has_burst=False))
    node.start(config())
    assert node.throttle() == [(850, 0), (100, 0), (750, 0)]
    assert caplog.text.count("5.14") == 1


def test_idle_pods_are_not_read(node, monkeypatch):
    node.start(config())
    read, folders = cgroups._read, set()
    monkeypatch.setattr(cgroups, "_read", lambda f, name: folders.add(f) or read(f, name))
    node.wait(10)
    assert [folder.rpartition("/")[2] for folder in folders] == ["kubepods.slice"]


@pytest.mark.parametrize("seed", range(3))
def test_whatever_happens_nothing_is_refused_and_off_means_base(node, seed):
    rng, policies = (
        random.Random(seed),
        ["auto", "auto", "cfsQuotaBurstOnly", "cpuBurstOnly", "none"],
    )

    def settings():
        return config(rng.choice(policies), cfsQuotaBurstPercent=rng.randint(100, 300))

    happenings = [
        node.throttle,
        lambda: node.tree.use(node.proxy, 10_000, throttled=1),
        lambda: node.agent.configure(settings()),
        lambda: node.start(settings()),
        lambda: node.agent.before_resize(UID),
        lambda: node.tree.set(node.app, quota=25_000),
        lambda: node.tell(web(asked={"app": rng.choice([50, 250, 250, 600])})),
    ]
    node.start(config())
    for happen in rng.choices(happenings, [9, 9, 2, 1, 0.3, 2, 1], k=100):
        happen()
        assert all(now[0] <= 3 * base[0] for now, base in zip(node.wait(), BASE, strict=True))
    assert node.start(BurstConfig()) == BASE
