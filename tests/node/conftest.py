"""A real node for tests marked `node`. One boot serves them all, once for each containerd."""

from pathlib import Path

import pytest
import yaml

from lab.node_guest import NODE, Guest
from tests.cluster import Cluster
from tests.node.pods import Pods

CRD = Path(__file__).parents[2] / "deploy/chart/crds/noderesourcetopologies.yaml"


@pytest.fixture(scope="session", params=[1, 2], ids=["containerd1", "containerd2"])
def booted(request, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("control-plane")) as cluster:
        cluster.apply(yaml.safe_load(CRD.read_text()))
        with Guest(cluster, request.param) as guest:
            info = cluster.get("Node", NODE)["status"]["nodeInfo"]
            assert info["containerRuntimeVersion"].startswith(f"containerd://{request.param}.")
            yield guest


@pytest.fixture
def guest(booted):
    """With no pods and no agent. Each test sets up the kubelet, by `configure_kubelet`."""
    yield booted
    print(booted.log("corefit-agent"))
    booted.stop_agent()
    Pods(booted).delete(*(pod["metadata"]["name"] for pod in booted.cluster.list("Pod")))
    if booted.cluster.get("NodeResourceTopology", NODE):
        booted.cluster.delete("NodeResourceTopology", NODE)


@pytest.fixture
def pods(guest):
    return Pods(guest)
