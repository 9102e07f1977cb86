"""The chart on a test's control plane, and the credentials that its pods would have.

The scheduler's and the agent's tests against the real API server all run with these.
"""

import json
import os
import subprocess
from pathlib import Path

import yaml

from tests.cluster import KINDS

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/chart"
NAMESPACE = "kube-system"
IMAGE = "--set=image.repository=lab.invalid/corefit"


def run(cluster, *command, values=None):
    """Helm or kubectl, knowing of no other cluster. A failure raises `RuntimeError`."""
    environment = {"PATH": os.environ["PATH"], "HOME": cluster.home}
    done = subprocess.run(
        [*command, *(() if values is None else (IMAGE, "--values=-"))],
        input=json.dumps(values),
        env=environment | {"KUBECONFIG": cluster.kubeconfig},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def render(cluster, **values):
    """The objects, by kind and name."""
    text = run(cluster, "helm", "template", CHART, f"--namespace={NAMESPACE}", values=values)
    found = filter(None, yaml.safe_load_all(text))
    return {(each["kind"], each["metadata"]["name"]): each for each in found}


def is_installed(cluster):
    return cluster.get("ServiceAccount", "corefit-agent", NAMESPACE) is not None


def install(cluster):
    """Accounts, roles and the admission policy outlast a test."""
    if not is_installed(cluster):
        run(cluster, "helm", "install", "corefit", CHART, f"--namespace={NAMESPACE}", values={})


def token(cluster, account, node=None, namespace=NAMESPACE):
    """With a node, it is what the kubelet would give the account's pod there."""
    spec = {}
    if node:
        pod = {"nodeName": node, "serviceAccountName": account}
        pod["containers"] = [{"name": "main", "image": "main"}]
        metadata = {"generateName": f"{account}-", "namespace": namespace}
        made = cluster.create({"kind": "Pod", "metadata": metadata, "spec": pod})["metadata"]
        spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": made["name"]}
    path = KINDS["ServiceAccount"].path(namespace, account, "token")
    return cluster.request("POST", path, {"spec": spec})["status"]["token"]
