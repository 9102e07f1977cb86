"""A real node for tests marked `node`, in a cluster with real controllers and kube-scheduler.

A boot is dear, so there is one for each runtime, and it serves every test. A test runs on runc
unless its mark names others, as in `pytest.mark.node(*RUNTIMES)`.
"""

from pathlib import Path

import pytest
import yaml

from lab.node_guest import NODE, Guest, controllers
from tests.cluster import Cluster
from tests.node.pods import Pods
from tests.node.runtimes import RUNC, RUNTIMES

CRD = Path(__file__).parents[2] / "deploy/chart/crds/noderesourcetopologies.yaml"


class WholeCluster(Cluster):
    plugins_off = ""  # With controllers running, every default admission plugin can be on.

    def __init__(self, home):
        as_on_gke = Path(__file__).with_name("admission.yaml")
        super().__init__(home, f"--admission-control-config-file={as_on_gke}")


def pytest_generate_tests(metafunc):
    if "booted" in metafunc.fixturenames:
        named = metafunc.definition.get_closest_marker("node").args
        metafunc.parametrize("booted", named or [RUNC], indirect=True, ids=str)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Tests that share a runtime go together, so that it is booted only once."""

    def turn(item):
        runtime = getattr(item, "callspec", None) and item.callspec.params.get("booted")
        # The chart's tests are the longest, so the others' failures are seen before they begin.
        return (RUNTIMES.index(runtime), "release" in item.fixturenames) if runtime else (-1, False)

    items.sort(key=turn)


@pytest.fixture(scope="session")
def booted(request, tmp_path_factory):
    with (
        WholeCluster(tmp_path_factory.mktemp("control-plane")) as cluster,
        controllers.running(cluster),
        Guest(cluster, *request.param) as guest,
    ):
        info = cluster.get("Node", NODE)["status"]["nodeInfo"]
        assert info["containerRuntimeVersion"].startswith(f"containerd://{guest.containerd}.")
        yield guest


@pytest.fixture
def guest(booted):
    """It has no pods and no agent. Each test sets up the kubelet, by `configure_kubelet`."""
    booted.cluster.apply(yaml.safe_load(CRD.read_text()))
    yield booted
    print(booted.log("corefit-agent"))
    booted.stop_agent()
    Pods(booted).delete_all()
    if booted.cluster.get("NodeResourceTopology", NODE):
        booted.cluster.delete("NodeResourceTopology", NODE)


@pytest.fixture
def pods(guest):
    return Pods(guest)
