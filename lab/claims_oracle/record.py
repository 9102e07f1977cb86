"""Play drafts to a real kube-scheduler, which allocates and binds. A refused pod is deleted."""

import json
import tempfile
import time

from lab import dra
from lab.control_plane import ControlPlane
from lab.scheduler_oracle.api import Api
from lab.scheduler_oracle.cases import configuration

# With the first of these, kube-scheduler has freed a claim's devices and is about to try again.
_UNDECIDED = "deallocation of ResourceClaim completed", "in the process of being allocated"


def record(drafts, later):
    """Yield each draft with kube-scheduler's answers."""
    gates = [dra.LATER_GATES] if later else []
    with (
        tempfile.TemporaryDirectory(prefix="oracle-") as home,
        ControlPlane(home, *gates, *[dra.LATER_APIS] * later) as plane,
        dra.claim_controller(plane),
    ):
        api, path = Api(plane), plane.home / "scheduler.json"
        connection = {"kubeconfig": str(plane.kubeconfig), "qps": 1000, "burst": 1000}
        settings = {"clientConnection": connection, "leaderElection": {"leaderElect": False}}
        path.write_text(json.dumps(configuration({}) | settings))
        for draft in drafts:
            objects = [api.create(item) for item in draft["objects"]]
            with dra.running(plane, "kube-scheduler", f"--config={path}", *gates):
                _warm_up(api)
                pods = (api.create(probe["pod"]) for probe in draft["probes"])
                probes = [{"pod": pod, "expect": _outcome(api, pod)} for pod in pods]
            for item in [each["pod"] for each in probes if each["expect"]["node"]] + objects:
                if item["kind"] != "ResourceClaim":
                    api.remove(item)
            _remove_claims(plane)
            yield draft | {"objects": objects, "probes": probes}


def _warm_up(api):
    """The scheduler can take its first pod before it has read the slices."""
    spec = {"containers": [{"name": "main", "image": "app"}], "nodeSelector": {"no": "node"}}
    _outcome(api, api.create(dra.manifest("Pod", "lab/warm-up", "v1", spec=spec)))
    time.sleep(0.3)


def _outcome(api, pod):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        now = api.get(pod)
        if node := now["spec"].get("nodeName"):
            return {"node": node, "allocations": _allocations(api, now)}
        for condition in now["status"].get("conditions", []):
            if not any(words in condition["message"] for words in _UNDECIDED):
                api.remove(pod)
                return {"node": None, "message": condition["message"]}
        time.sleep(0.02)
    raise TimeoutError(f"kube-scheduler has not answered for {pod['metadata']['name']}")


def _allocations(api, pod):
    entries = pod["spec"].get("resourceClaims", []) + pod["status"].get("resourceClaimStatuses", [])
    if extended := pod["status"].get("extendedResourceClaimStatus"):
        entries.append(extended | {"name": "extended-resources"})
    claims = {
        each["name"]: api.get(dra.manifest("ResourceClaim", f"lab/{each['resourceClaimName']}"))
        for each in entries
        if "resourceClaimName" in each
    }
    return {name: claim["status"]["allocation"] for name, claim in claims.items()}


def _remove_claims(plane):
    """The controller takes their finalizers off, since their pods have gone."""
    path = f"{plane.server}/apis/{dra.API}/namespaces/lab/resourceclaims"
    for _ in range(600):
        if not json.loads(plane.fetch(path, "DELETE"))["items"]:
            return
        time.sleep(0.1)
    raise TimeoutError("some claims would outlive their case")
