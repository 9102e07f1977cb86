"""A real node for tests marked `node`, in a cluster with real controllers and kube-scheduler.

A boot is dear, so there is one for each runtime, and it serves every test. A test runs on runc
unless its mark names others, as in `pytest.mark.node(*RUNTIMES)`.
"""

from pathlib import Path

import pytest
import yaml

from lab.node_guest import NODE, Guest, controllers
from tests.cluster import Cluster
from tests.node.manual import Terminal
from tests.node.pods import Pods
from tests.node.release import Release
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
        return RUNTIMES.index(runtime) if runtime else -1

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
def emptied(booted, tmp_path):
    """Tidying takes minutes, so it is done before a test, and never for a guest about to end."""
    run = Terminal(booted.cluster, tmp_path).run
    run("helm uninstall corefit -n corefit --ignore-not-found")
    run("kubectl delete namespace corefit --ignore-not-found")
    run(f"kubectl uncordon {NODE} && kubectl label node {NODE} corefit.dev/mode-")
    Pods(booted).delete_all()
    run("kubectl delete crd --all")
    return booted


@pytest.fixture
def guest(emptied):
    """It has no pods and no agent. Each test sets up the kubelet, by `configure_kubelet`."""
    emptied.cluster.apply(yaml.safe_load(CRD.read_text()))
    yield emptied
    print(emptied.log("corefit-agent"))
    emptied.stop_agent()


@pytest.fixture
def release(emptied, tmp_path):
    """Nothing is installed yet, not even the CRD."""
    yield (made := Release(emptied, tmp_path))
    made.run("kubectl get pods,events -A")
    made.run("kubectl logs -n corefit -l app.kubernetes.io/part-of --prefix --tail=40", (0, 1))


@pytest.fixture
def pods(guest):
    return Pods(guest)
