"""A release's life, as docs/install.md tells it."""

import json
from functools import partial

import pytest

from corefit.kube.resources import Resource
from corefit.nrt.read import ledger_of
from tests.agent import processes
from tests.agent.node_files import STATIC, Node
from tests.cluster import KINDS, until
from tests.deploy import chart, pod
from tests.scheduler import live, objects

pytestmark = pytest.mark.cluster

NAMESPACE = "corefit"
OURS = "--selector=app.kubernetes.io/part-of=corefit"


@pytest.fixture
def helm(cluster, monkeypatch):
    """A cluster has room for one release, so the other tests' makes way."""
    monkeypatch.setitem(KINDS, "ConfigMap", Resource("ConfigMap", "v1", "configmaps", True))
    if chart.is_installed(cluster):
        chart.run(cluster, "helm", "uninstall", "corefit", f"--namespace={chart.NAMESPACE}")
    helm = partial(chart.run, cluster, "helm", f"--namespace={NAMESPACE}")
    yield helm
    helm("uninstall", "corefit", "--ignore-not-found")


@pytest.fixture
def host(tmp_path):
    """A node whose kubelet keeps its configuration apart from its checkpoints."""
    node = Node(tmp_path / "node")
    (node.root / "var/lib/kubelet/config.yaml").unlink()
    node.write("etc/kubelet/config.yaml", json.dumps({"kind": "KubeletConfiguration", **STATIC}))
    node.write("etc/kubelet/conf.d/more.conf", "reservedSystemCPUs: 0,4")
    flags = "--config=/etc/kubelet/config.yaml", "--config-dir=/etc/kubelet/conf.d"
    processes.start(node, 7, *flags)
    for folder in "pods", "pki", "plugins", "plugins_registry", "pod-resources", "device-plugins":
        node.write(f"var/lib/kubelet/{folder}/private")
    for path in "etc/kubernetes/admin.conf", "run/containerd/containerd.sock", "proc/sys/fs/x":
        node.write(f"{path}/private")
    return node.root


def test_the_pods_as_installed_report_a_node_and_schedule_on_it(cluster, helm, host, tmp_path):
    values = {
        "agent": {"kubelet": {"configPaths": ["/etc/kubelet"]}, "dialect": "topology-aware"},
        "scheduler": {"config": {"profiles": [{"schedulerName": "x"}]}, "legacyVolumeLimits": True},
    }
    helm("install", "corefit", chart.CHART, "--create-namespace", values=values)
    node = objects.node("a", 6)
    node["status"]["nodeInfo"] = {"kubeletVersion": "v1.34.3"}
    wanted = objects.pod("p", 4, pinned=True, metadata=objects.requiring("l3"))
    wanted["spec"]["schedulerName"] = "x"
    live.create(cluster, node, wanted)

    on_a = NAMESPACE, "a", host
    with (
        pod.running(cluster, "DaemonSet", "corefit-agent-observe", *on_a, tmp_path / "agent"),
        pod.running(cluster, "Deployment", "corefit-scheduler", *on_a, tmp_path / "scheduler"),
    ):
        assert live.bound(cluster, "p") == "a"  # which takes an exact report and a live Lease
    ledger = ledger_of(json.dumps(cluster.get("NodeResourceTopology", "a")).encode(), None)
    assert (ledger.policy.reserved, ledger.assumptions) == (0b10001, ())
    assert list((tmp_path / "agent").rglob("private")) == []


def test_upgrade_rollback_and_removal(cluster, helm):
    def generations():
        found = cluster.list("DaemonSet", NAMESPACE) + cluster.list("Deployment", NAMESPACE)
        return {each["metadata"]["name"]: each["metadata"]["generation"] for each in found}

    def upgrade(**values):
        """The workloads whose pods it would replace."""
        before = generations()
        helm("upgrade", "corefit", chart.CHART, "--reset-then-reuse-values", values=values)
        return {name for name, _ in generations().items() - before.items()}

    def burst(policy):
        return {"burst": {"clusterStrategy": {"policy": policy}}}

    helm("install", "corefit", chart.CHART, "--create-namespace", values={})
    first = generations().keys()
    assert upgrade(agent=burst("cpuBurstOnly")) == {"corefit-agent-observe"}  # for the mount
    assert upgrade(agent=burst("auto")) == set()
    assert upgrade(scheduler={"config": {"podMaxBackoffSeconds": 5}}) == {"corefit-scheduler"}
    assert upgrade(agent={"manage": True}) == {"corefit-agent-observe", "corefit-agent-manage"}

    helm("rollback", "corefit", "1")
    until(lambda: generations().keys() == first)
    assert (
        "policy" not in cluster.get("ConfigMap", "corefit-agent", NAMESPACE)["data"]["agent.yaml"]
    )

    kinds = ",".join({kind for kind, _ in chart.render(cluster)})
    left = partial(chart.run, cluster, "kubectl", "get", kinds, "-A", "-o=name", OURS)
    assert left()
    helm("uninstall", "corefit")
    assert left() == ""
    assert cluster.list("NodeResourceTopology") == []  # the CRD stays
