"""The agent's own process, on a folder that stands for a node, against a real API server.

It has the chart's service account, and is held to the chart's admission policy.
"""

import json
import signal
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from corefit.agent.devices.watch import SOCKET
from corefit.hardware import cpuset
from corefit.nrt.read import is_ours, ledger_of
from lab.control_plane import free_ports
from tests.agent.devices.kubelet import GPU, allocatable, serving, write_checkpoint
from tests.agent.node_files import STATIC, Node
from tests.agent.scrape import samples
from tests.cluster import cluster, until  # noqa: F401
from tests.deploy import chart

pytestmark = pytest.mark.cluster

CRD = chart.CHART / "crds/noderesourcetopologies.yaml"
NAME, KIND = "worker", "NodeResourceTopology"


class Agent:
    def __init__(self, plane, folder, *flags):
        self.cluster, self.node = plane, Node(folder / "root")
        self.config, self.log = folder / "agent.yaml", folder / "agent.log"
        self.config.touch()
        self.process, (port,) = None, free_ports(1)
        self.address = f"127.0.0.1:{port}"
        self.flags = "--root", self.node.root, "--config", self.config, *flags

    def start(self, *flags):
        command = [sys.executable, "-m", "corefit", "agent", "--node-name", NAME]
        with self.log.open("a") as log:
            listen = "--listen", self.address
            self.process = subprocess.Popen([*command, *listen, *self.flags, *flags], stderr=log)
        until(lambda: self.ask("/healthz"), 120)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)

    def ask(self, path):
        assert self.process.poll() is None, self.log.read_text()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), opener.open(f"http://{self.address}{path}") as answer:
            return answer.read().decode()
        return None

    def metric(self, name, *labels):
        return samples(self.ask("/metrics"), name)[labels]

    @property
    def object(self):
        return self.cluster.get(KIND, NAME)

    def shows(self, free, **holders):
        """Waits for that ledger."""

        def summary():
            ledger = ledger_of(json.dumps(until(lambda: self.object)).encode(), None)
            held = {k.removeprefix("default/"): cpuset.show(v) for k, v in ledger.holders.items()}
            return cpuset.show(ledger.free), held, ledger.assumptions

        until(lambda: summary() == (free, holders, ()))

    def add_node(self, **labels):
        return self.cluster.create({"kind": "Node", "metadata": {"name": NAME, "labels": labels}})

    def add_pod(self, name, cpus, node=NAME, annotations=None):
        limits = {"cpu": str(cpus), "memory": "1Mi"}
        containers = [{"name": "app", "image": "app", "resources": {"limits": limits}}]
        metadata = {"name": name, "annotations": annotations}
        pod = {"metadata": metadata, "spec": {"nodeName": node, "containers": containers}}
        return self.cluster.create({"kind": "Pod", **pod})["metadata"]["uid"]

    def checkpoint(self, shared, entries):
        state = {"policyName": "static", "defaultCpuSet": shared}
        state["entries"] = {uid: {"app": cpus} for uid, cpus in entries.items()}
        self.node.write("var/lib/kubelet/cpu_manager_state", json.dumps(state))


@pytest.fixture
def agent(cluster, tmp_path):  # noqa: F811
    chart.install(cluster)
    cluster.apply(yaml.safe_load(CRD.read_text()))
    user = {"token": chart.token(cluster, "corefit-agent", NAME)}
    kubeconfig = cluster.write_kubeconfig(tmp_path / "kubeconfig", user)
    agent = Agent(cluster, tmp_path, "--kubeconfig", kubeconfig, "--namespace", chart.NAMESPACE)
    agent.add_node()
    yield agent
    if agent.process:
        agent.stop(signal.SIGKILL)
        print(agent.log.read_text())


def test_the_object_follows_the_checkpoint_and_the_pods(agent):
    agent.start()
    agent.shows("1-7")
    a, b = agent.add_pod("a", 2), agent.add_pod("b", 4)
    agent.add_pod("elsewhere", 2, node="other")
    agent.checkpoint("0,2-4,6-7", {a: "1,5"})
    agent.shows("2-4,6-7", a="1,5")
    agent.checkpoint("0,4", {a: "1,5", b: "2-3,6-7"})
    agent.shows("4", a="1,5", b="2-3,6-7")
    agent.cluster.delete("Pod", "a")
    agent.shows("1,4-5", b="2-3,6-7")
    agent.node.configure(**STATIC | {"reservedSystemCPUs": "0,4"})
    agent.checkpoint("0-1,4-5", {b: "2-3,6-7"})
    agent.shows("1,5", b="2-3,6-7")
    assert agent.metric("corefit_agent_predictions_total", "miss") == 0
    assert agent.metric("corefit_agent_exact") == 1
    assert agent.stop() == 0


def test_devices_are_published_once_their_socket_is_there(agent):
    def free():
        zones = (zone for zone in until(lambda: agent.object)["zones"] if zone["type"] == "Node")
        counts = ((zone["name"], each) for zone in zones for each in zone["resources"])
        return {name: each["available"] for name, each in counts if each["name"] == GPU}

    with tempfile.TemporaryDirectory() as folder:  # `tmp_path` is too long to hold a socket.
        node = Node(Path(folder))
        write_checkpoint(node.root, static={"app": "1a"})
        node.run("static", "besteffort", app="")
        agent.start("--root", folder)
        assert free() == {}
        with serving(node.root / "var/lib/kubelet" / SOCKET, lambda _: allocatable("0a 0b 1a 1b")):
            until(lambda: free() == {"node-0": "2", "node-1": "1"})
            write_checkpoint(node.root)
            until(lambda: free() == {"node-0": "2", "node-1": "2"})
            assert agent.metric("process_resident_memory_bytes") < 70 << 20
    assert f"{SOCKET}: No such file" in agent.log.read_text()


def test_at_rest_only_the_lease_is_written(agent):
    def lease():
        return agent.cluster.get("Lease", f"corefit-agent-{NAME}", chart.NAMESPACE)

    agent.start()
    first, written = until(lease), agent.object
    uid = agent.cluster.get("Node", NAME)["metadata"]["uid"]
    owners = [{"apiVersion": "v1", "kind": "Node", "name": NAME, "uid": uid}]
    assert written["metadata"]["ownerReferences"] == first["metadata"]["ownerReferences"] == owners
    assert first["metadata"]["labels"] == {"app.kubernetes.io/name": "corefit-agent"}
    assert (first["spec"]["holderIdentity"], first["spec"]["leaseDurationSeconds"]) == (NAME, 40)

    agent.stop()
    agent.start()
    for _ in range(2):
        until(lambda last=lease()["spec"]: lease()["spec"] != last)  # noqa: B008
    assert agent.object == written
    assert agent.metric("corefit_agent_reports_total", "written") == 0


def test_a_deleted_or_edited_object_is_put_right(agent):
    agent.start()
    zones = until(lambda: agent.object)["zones"]
    agent.cluster.delete(KIND, NAME)
    until(lambda: agent.object)
    agent.cluster.patch(KIND, NAME, {"zones": [], "metadata": {"labels": {"team": "a"}}})
    until(lambda: agent.object["zones"] == zones)
    assert agent.object["metadata"]["labels"] == {"team": "a"}


def test_a_report_that_has_lost_its_attributes_is_published_again(agent):
    agent.start()
    attributes = until(lambda: agent.object)["attributes"]
    agent.cluster.patch(KIND, NAME, {"attributes": None})
    until(lambda: agent.object.get("attributes") == attributes)

    agent.stop()
    old_way = f"/apis/topology.node.k8s.io/v1alpha1/noderesourcetopologies/{NAME}"
    rewritten = agent.cluster.request("GET", old_way) | {"topologyPolicies": []}
    agent.cluster.request("PUT", old_way, rewritten)
    assert "attributes" not in agent.object
    agent.start()
    until(lambda: agent.object.get("attributes") == attributes)


def test_the_fingerprint_is_of_the_pods_that_have_left_pending(agent):
    def becomes(phase):
        status = {"phase": phase, "startTime": "2025-01-01T00:00:00Z"}
        agent.cluster.patch("Pod", "a", {"status": status}, subresource="status")

    def attribute(name):
        return next(each["value"] for each in agent.object["attributes"] if each["name"] == name)

    def fingerprint_reaches(value):
        until(lambda: attribute("nodeTopologyPodsFingerprint") == value)

    of_none, of_a = "pfp0v001ef46db3751d8e999", "pfp0v00173ac1f6debaedf3d"
    agent.checkpoint("0,2-4,6-7", {agent.add_pod("a", 2): "1,5"})
    becomes("Pending")
    agent.start()
    agent.shows("2-4,6-7", a="1,5")
    assert attribute("nodeTopologyPodsFingerprint") == of_none
    assert attribute("topologyManagerMaxNUMANodes") == "8"
    becomes("Running")
    fingerprint_reaches(of_a)
    becomes("Succeeded")
    agent.shows("1-7")
    assert attribute("nodeTopologyPodsFingerprint") == of_a
    agent.cluster.delete("Pod", "a")
    fingerprint_reaches(of_none)


def test_another_producers_object_is_left_alone(agent):
    head = {"apiVersion": "topology.node.k8s.io/v1alpha2", "kind": KIND}
    theirs = agent.cluster.create(head | {"metadata": {"name": NAME}, "zones": []})
    agent.start("--dialect", "topology-aware")
    until(lambda: agent.ask("/readyz"))
    assert (agent.object, agent.metric("corefit_agent_other_producer")) == (theirs, 1)
    assert agent.log.read_text().count("another producer's") == 1

    agent.cluster.delete(KIND, NAME)
    ours = until(lambda: agent.object)
    assert is_ours(json.dumps(ours).encode())
    assert "socket #0" in {zone["name"] for zone in ours["zones"]}

    zones = [{"name": "node-0", "type": "Node"}]
    taken = agent.cluster.patch(KIND, NAME, {"attributes": None, "zones": zones})
    until(lambda: agent.metric("corefit_agent_other_producer"))
    assert agent.object == taken


def test_a_node_that_is_made_again_owns_the_object(agent):
    agent.start()
    until(lambda: agent.ask("/readyz"))
    agent.cluster.delete("Node", NAME)
    until(lambda: not agent.ask("/readyz"))
    uid = agent.add_node()["metadata"]["uid"]
    until(lambda: agent.object["metadata"]["ownerReferences"][0]["uid"] == uid)


def test_a_change_made_while_the_api_server_is_down_is_published(agent):
    a = agent.add_pod("a", 2)
    agent.start()
    agent.shows("1-7")
    agent.cluster.stop_api_server()
    agent.checkpoint("0,2-4,6-7", {a: "1,5"})
    until(lambda: not agent.ask("/readyz"), 60)
    agent.cluster.start_api_server()
    agent.shows("2-4,6-7", a="1,5")
    until(lambda: agent.ask("/readyz"))


def test_burst_follows_the_file_and_the_labels_and_reports_a_bad_annotation(agent):
    def events():
        return agent.cluster.list("Event", "default")

    uid = agent.add_pod("web", 0.5, annotations={"corefit.dev/cpu-burst": "{'policy': 1}"})
    agent.start()
    agent.config.write_text("burst: [")
    until(lambda: agent.metric("corefit_agent_config_valid") == 0)
    layer = {"nodeSelector": {"matchLabels": {"pool": "web"}}, "policy": "cpuBurstOnly"}
    agent.config.write_text(json.dumps({"burst": {"nodeStrategies": [layer]}}))
    until(lambda: agent.metric("corefit_agent_config_valid") == 1)
    assert events() == []

    agent.cluster.patch("Node", NAME, {"metadata": {"labels": {"pool": "web"}}})
    (event,) = until(events)
    assert (event["reason"], event["regarding"]["uid"]) == ("InvalidCPUBurst", uid)
    assert event["note"].startswith("annotation corefit.dev/cpu-burst: ")
    assert agent.metric("corefit_burst_failures_total") == 0
