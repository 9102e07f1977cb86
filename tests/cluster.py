"""A real control plane for tests marked `cluster`.

A folder's conftest.py says `from tests.cluster import cluster  # noqa: F401`. All folders share
one control plane, which is emptied before each test.
"""

import json
import tempfile
import time
from urllib.error import HTTPError

import pytest

from corefit.kube.resources import BY_KIND, NAMESPACES, Resource
from lab import dra
from lab.control_plane import ControlPlane

RBAC = "rbac.authorization.k8s.io/v1"
CRDS = Resource("CustomResourceDefinition", "apiextensions.k8s.io/v1", "customresourcedefinitions")
# These outlive a test, as namespaces do, so make them with `apply`.
LASTING = (
    CRDS,
    Resource("ServiceAccount", "v1", "serviceaccounts", namespaced=True),
    Resource("ClusterRole", RBAC, "clusterroles"),
    Resource("ClusterRoleBinding", RBAC, "clusterrolebindings"),
    Resource("Role", RBAC, "roles", namespaced=True),
    Resource("RoleBinding", RBAC, "rolebindings", namespaced=True),
)
KINDS = BY_KIND | {each.kind: each for each in LASTING}
AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
# The API server's own objects, which it guards or makes again.
NOT_BUILT_IN = {
    "PriorityClass": (
        "fieldSelector=metadata.name!=system-node-critical,metadata.name!=system-cluster-critical"
    ),
    "Service": "fieldSelector=metadata.name!=kubernetes",
    # The API server would make its own again in the middle of a test, and so change an answer.
    "Lease": "labelSelector=!apiserver.kubernetes.io/identity",
}


class Cluster(ControlPlane):
    """Objects are plain dicts. A refusal raises `HTTPError`, with the server's message noted."""

    def request(self, method, path, body=None, content_type="application/json"):
        try:
            return json.loads(self.fetch(self.server + path, method, body, content_type))
        except HTTPError as error:
            error.add_note(f"{method} {path}: {error.read().decode()}")
            raise

    def create(self, item):
        namespace = item["metadata"].get("namespace", "default")
        return self.request("POST", KINDS[item["kind"]].path(namespace), item)

    def apply(self, item):
        """Create or update. A CustomResourceDefinition is ready for use on return."""
        kind, metadata = item["kind"], item["metadata"]
        path = KINDS[kind].path(metadata.get("namespace", "default"), metadata["name"])
        query = "?fieldManager=tests&force=true"
        applied = self.request("PATCH", path + query, item, "application/apply-patch+yaml")
        if kind == CRDS.kind:
            spec = item["spec"]
            version = next(each["name"] for each in spec["versions"] if each["served"])
            until(lambda: self._find(f"/apis/{spec['group']}/{version}/{spec['names']['plural']}"))
        return applied

    def get(self, kind, name, namespace="default"):
        """The object, or None."""
        return self._find(KINDS[kind].path(namespace, name))

    def list(self, kind, namespace=""):
        return self.request("GET", KINDS[kind].path(namespace))["items"]

    def patch(self, kind, name, changes, namespace="default", subresource=""):
        path = KINDS[kind].path(namespace, name, subresource)
        return self.request("PATCH", path, changes, "application/merge-patch+json")

    def delete(self, kind, name, namespace="default"):
        return self.request("DELETE", KINDS[kind].path(namespace, name), AT_ONCE)

    def clean(self):
        """Delete every object of the kinds that corefit uses, namespaces excepted."""
        if "kube-apiserver" not in self.processes:
            self.start_api_server()
        for kind, resource in BY_KIND.items():
            if resource is NAMESPACES:
                continue
            query = f"?{NOT_BUILT_IN.get(kind, '')}"
            listing = self._find(resource.path() + query) or {"items": []}
            found = [item["metadata"] for item in listing["items"]]
            for held in (each for each in found if each.get("finalizers")):
                freed = {"metadata": {"finalizers": None}}
                self.patch(kind, held["name"], freed, held.get("namespace", ""))
            for namespace in {each.get("namespace", "") for each in found}:
                self.request("DELETE", resource.path(namespace) + query, AT_ONCE)

    def _find(self, path):
        """Waits out the 429 of a cache that is still filling."""
        for _ in range(100):
            try:
                return self.request("GET", path)
            except HTTPError as error:
                if error.code == 404:
                    return None
                if error.code != 429:
                    raise
            time.sleep(0.1)
        raise TimeoutError(path)


def until(probe, timeout=30):
    """The first true value that `probe()` returns."""
    deadline = time.monotonic() + timeout
    while not (found := probe()):
        assert time.monotonic() < deadline, f"still {found!r} after {timeout} s"
        time.sleep(0.05)
    return found


_RUNNING = pytest.StashKey[Cluster]()


@pytest.fixture
def cluster(pytestconfig):
    # Not a session fixture: pytest would run one for each conftest.py that imports it.
    if running := pytestconfig.stash.get(_RUNNING, None):
        running.clean()
        return running
    folder = tempfile.TemporaryDirectory(prefix="corefit-cluster-")
    pytestconfig.add_cleanup(folder.cleanup)
    running = Cluster(folder.name, dra.LATER_GATES)  # They only let more fields be stored.
    running.start()
    pytestconfig.add_cleanup(running.stop)
    pytestconfig.stash[_RUNNING] = running
    return running
