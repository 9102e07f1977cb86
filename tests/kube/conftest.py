import pytest

from corefit.kube import credentials
from tests.cluster import cluster  # noqa: F401


@pytest.fixture(autouse=True)
def no_real_cluster(monkeypatch, tmp_path):
    """Whatever credentials the person running the tests has stay out of reach."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)


@pytest.fixture
def no_backoff(monkeypatch):
    for module in ("client", "watch"):
        monkeypatch.setattr(f"corefit.kube.{module}.backoff", lambda failures: 0.001)
