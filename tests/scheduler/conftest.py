from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from corefit.kube import credentials
from tests.cluster import cluster  # noqa: F401
from tests.deploy import chart
from tests.scheduler.hook import Hook
from tests.scheduler.replica import Proxy, Replica

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def no_real_cluster(monkeypatch, tmp_path):
    """Whatever credentials the person running the tests has stay out of reach."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)


@pytest.fixture
def hook():
    with ExitStack() as stack:

        def start(*args, **answers):
            stack.callback((server := Hook(*args, **answers)).close)
            return server

        yield start


@pytest.fixture
def scheduler_user(cluster):  # noqa: F811
    """The `user` of every scheduler's kubeconfig: the chart's service account."""
    chart.install(cluster)
    return {"token": chart.token(cluster, "corefit-scheduler")}


@pytest.fixture
def start(cluster, scheduler_user, tmp_path):  # noqa: F811
    """Starts a scheduler with these configuration fields. Its `proxy` is there if asked for."""
    replicas = []
    with ExitStack() as stack:

        def start(proxied=False, **fields):
            proxy = Proxy(cluster.port) if proxied else None
            if proxy:
                stack.callback(proxy.close)
            path = tmp_path / f"kubeconfig-{len(replicas)}"
            cluster.write_kubeconfig(path, scheduler_user, proxy and proxy.server)
            replicas.append(replica := Replica(tmp_path, path, **fields))
            stack.callback(replica.kill)
            replica.proxy = proxy
            return replica

        yield start
    for replica in replicas:
        print(replica.log)
    assert not any("Traceback" in replica.log for replica in replicas)


@pytest.fixture
def crd(cluster):  # noqa: F811
    definition = yaml.safe_load(
        (ROOT / "deploy/chart/crds/noderesourcetopologies.yaml").read_text()
    )
    cluster.apply(definition)
    return definition
