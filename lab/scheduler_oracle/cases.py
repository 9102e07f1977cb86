"""Recorded cases, and where corefit differs from them."""

import json
import lzma
import re

import msgspec

from corefit.engine.config.parse import parse_config
from corefit.objects.manifests import events_in
from corefit.planner import explain
from corefit.planner.cluster import SimulatedCluster
from corefit.planner.scenario import compose

# What the post-filter step appends to a message. No node said it.
_APPENDED = re.compile(r"( no new claims to deallocate.*| preemption: .*|(?<=\.) not found)$")


def read(path):
    return [json.loads(line) for line in lzma.decompress(path.read_bytes()).splitlines()]


def write(path, cases):
    path.write_bytes(lzma.compress(msgspec.json.Encoder().encode_lines(cases)))


def pod_key(pod):
    return "{namespace}/{name}".format(**pod["metadata"])


def configuration(case):
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "percentageOfNodesToScore": 100,
        "profiles": [case.get("profile", {})],
    }


def differences(case):
    """A line for each probe that corefit answers otherwise than kube-scheduler did."""
    (profile,) = parse_config(msgspec.json.encode(configuration(case))).profiles.values()
    objects = msgspec.json.encode(case["objects"] + [probe["pod"] for probe in case["probes"]])
    cluster = SimulatedCluster(compose(list(events_in(objects, case["name"])), [], profile))
    expected = {pod_key(probe["pod"]): probe["expect"] for probe in case["probes"]}
    # The answer also has the replicas that the case's owners lack.
    answered = {each.pod: each for each in explain.explain(cluster, None).answer.results}
    results = msgspec.to_builtins([answered[key] for key in expected])
    verdicts = [
        (result["pod"], _verdict(result), _verdict(expected[result["pod"]])) for result in results
    ]
    return [f"{pod}: {_contrast(ours, theirs)}" for pod, ours, theirs in verdicts if ours != theirs]


def _verdict(answer):
    scored = len(answer["feasible"]) > 1
    return {
        "feasible": answer["feasible"],
        "scores": {n: each for n, each in answer["scores"].items() if each} if scored else None,
        "totals": answer["totals"] if scored else None,
        "message": _APPENDED.sub("", answer.get("message", "")),
        "preemption": answer.get("preemption"),
    }


def _contrast(ours, theirs, path=()):
    if isinstance(ours, dict) and isinstance(theirs, dict):
        key = next(key for key in theirs | ours if ours.get(key) != theirs.get(key))
        return _contrast(ours.get(key), theirs.get(key), (*path, key))
    return f"{'.'.join(path)} is {ours!r}, kube-scheduler's is {theirs!r}"
