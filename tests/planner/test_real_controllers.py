"""Rollouts and quotas, held to a real kube-controller-manager and kube-scheduler.

Every case runs at once, in a namespace and on nodes of its own. The test stands in for the
kubelets: it makes bound pods ready, and removes those that are being deleted.
"""

import json
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest

from corefit.controllers.template_settings import settings_differ
from tests.cluster import until
from tests.controllers.test_refusals import CASES as REFUSALS
from tests.objects.written import container, workload
from tests.planner.questions import node
from tests.planner.rollout_cases import CASES

pytestmark = pytest.mark.cluster

CONTROLLERS = "deployment,replicaset,statefulset,daemonset,resourcequota"
READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
QUIET_SECONDS = 2


@contextmanager
def real_controllers(cluster):
    common = f"--kubeconfig={cluster.kubeconfig}", "--secure-port=0", "--leader-elect=false"
    common += "--kube-api-qps=500", "--kube-api-burst=500"
    with ExitStack() as stack:
        for command in (
            ["kube-controller-manager", f"--controllers={CONTROLLERS}"],
            ["kube-scheduler"],
        ):
            log = stack.enter_context((cluster.home / f"{command[0]}.log").open("w"))
            process = stack.enter_context(subprocess.Popen([*command, *common], stderr=log))
            stack.callback(process.kill)
        yield


def play_kubelets(cluster):
    """Returns the pods, as they were before this acted on them."""
    pods = cluster.list("Pod")
    for pod in pods:
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        if pod["metadata"].get("deletionTimestamp"):
            cluster.delete("Pod", name, namespace)
        elif pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
            cluster.patch("Pod", name, READY, namespace, "status")
    return pods


def settle(cluster, probe, expected):
    """Wait until the probe gives what is expected, and then long enough to see that it lasts."""
    deadline, since = time.monotonic() + 90, time.monotonic()
    while time.monotonic() < min(deadline, since + QUIET_SECONDS):
        if (found := probe(play_kubelets(cluster))) != expected:
            since = time.monotonic()
        time.sleep(0.1)
    assert found == expected


def put(cluster, namespace, item):
    cluster.apply(item | {"metadata": item["metadata"] | {"namespace": namespace}})


def open_namespace(cluster, name, policies):
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    for each in policies:
        put(cluster, name, each | {"apiVersion": "v1"})


def quotas_are_counted(cluster):
    return all(each["status"].get("used") for each in cluster.list("ResourceQuota"))


def test_rollouts_end_as_predicted(cluster, corefit):
    cases = {f"roll-{number}": case for number, case in enumerate(CASES.values())}

    def version(name, number):
        return cases[name].version(number, nodeSelector={"case": name})

    def running(pods):
        images = Counter(
            (pod["metadata"]["namespace"], pod["spec"]["containers"][0]["image"])
            for pod in pods
            if pod["status"]["phase"] == "Running" and not pod["metadata"].get("deletionTimestamp")
        )
        return {name: (images[name, "web:1"], images[name, "web:0"]) for name in cases}

    with real_controllers(cluster):
        for name, case in cases.items():
            open_namespace(cluster, name, case.policies())
            for number in range(case.nodes):
                cluster.create(node(f"{name}-{number}", 10, {"case": name}) | {"apiVersion": "v1"})
        until(lambda: quotas_are_counted(cluster))
        for name in cases:
            put(cluster, name, version(name, 0))
        settle(cluster, running, {name: (0, case.replicas) for name, case in cases.items()})

        def predict(number):
            changes = [
                version(n, number) | {"metadata": {"name": "web", "namespace": n}} for n in cases
            ]
            flags = "--kubeconfig", cluster.kubeconfig, "--rollout", "-o", "json"
            answer = json.loads(
                corefit("plan", "-f", "-", *flags, stdin=json.dumps(changes)).stdout
            )
            return {each["workload"].partition("/")[0]: each for each in answer["rollouts"]}

        assert predict(0) == {}  # what the API server adds to a template is no change
        predicted = {
            name: (each["updated"], bool(each["stuckAt"])) for name, each in predict(1).items()
        }
        assert predicted == {name: (case.end[0], case.sticks) for name, case in cases.items()}
        for name in cases:
            put(cluster, name, version(name, 1))
        settle(cluster, running, {name: case.end for name, case in cases.items()})


def test_as_many_replicas_are_created_as_predicted(cluster, corefit):
    cases = {f"quota-{number}": case for number, case in enumerate(REFUSALS.values())}
    manifests = {
        name: workload("Deployment", "web", {"namespace": name}, replicas=4, pod_spec=spec)
        | {"apiVersion": "apps/v1"}
        for name, (_, spec, _, _) in cases.items()
    }
    with real_controllers(cluster):
        size = {"a.io/gpu": 99, "memory": "1Ti"}
        cluster.create(node("large", 999, more=size) | {"apiVersion": "v1"})
        for name, (policy, *_) in cases.items():
            open_namespace(cluster, name, [{k: v for k, v in policy.items() if k != "status"}])
        until(lambda: quotas_are_counted(cluster))
        flags = "--kubeconfig", cluster.kubeconfig, "-o", "json"
        result = corefit("plan", "-f", "-", *flags, stdin=json.dumps([*manifests.values()]))
        placed = [each["pod"] for each in json.loads(result.stdout)["results"] if each["node"]]
        predicted = Counter(key.partition("/")[0] for key in placed)
        assert predicted == Counter({name: case[2] for name, case in cases.items()})
        for name, item in manifests.items():
            put(cluster, name, {key: value for key, value in item.items() if key != "status"})
        settle(cluster, lambda pods: Counter(p["metadata"]["namespace"] for p in pods), predicted)


def test_what_the_api_server_does_to_a_template_is_no_change(cluster):
    probes = {"httpGet": {"port": 80}}, {"grpc": {"port": 81}}, {"exec": {"command": ["true"]}}
    env = [
        {"name": "A", "value": ""},
        {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "C", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
    ]
    sources = {
        "configMap": {"name": "a"},
        "secret": {"secretName": "a", "optional": False},
        "emptyDir": {"sizeLimit": "1024Mi"},
        "hostPath": {"path": "/a"},
        "projected": {"sources": [{"serviceAccountToken": {"path": "a"}}]},
        "downwardAPI": {"items": [{"path": "a", "fieldRef": {"fieldPath": "metadata.name"}}]},
    }
    main = dict(zip(("livenessProbe", "readinessProbe", "startupProbe"), probes, strict=True)) | {
        "env": env,
        "ports": [{"containerPort": 80}],
        "lifecycle": {"preStop": probes[0]},
        "volumeMounts": [{"name": "secret", "mountPath": "/a", "readOnly": False}],
    }
    spec = {
        "containers": [container("main", {"cpu": 0.5}, **main)],
        "initContainers": [
            container(f"init{n}", image=image)
            for n, image in enumerate(["a:latest", "a.io:5000/a", "a:1", f"a@sha256:{'0' * 64}"])
        ],
        "volumes": [{"name": kind.lower(), kind: each} for kind, each in sources.items()],
        "serviceAccountName": "web",
    }
    written = workload("Deployment", pod_spec=spec, replicas=0)
    open_namespace(cluster, "defaults", [])
    put(cluster, "defaults", {k: v for k, v in written.items() if v} | {"apiVersion": "apps/v1"})
    (stored,) = (e for e in cluster.list("Deployment") if e["metadata"]["namespace"] == "defaults")
    templates = (json.dumps(each["spec"]["template"]).encode() for each in (written, stored))
    assert not settings_differ(*templates)
