"""Manifests as dicts, and what corefit makes of them."""

import json

from corefit.controllers.control_plane import play, simulate
from corefit.objects.manifests import events_in
from corefit.objects.pod import Pod, read_pod


def container(name="main", requests=None, limits=None, **fields):
    resources = {"requests": requests or {}, "limits": limits or {}}
    return {"name": name, "image": "x", "resources": resources, **fields}


def sidecar(name, requests=None, limits=None, **fields):
    return container(name, requests, limits, restartPolicy="Always", **fields)


def thing(kind, name, metadata=None, **fields):
    return {"kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def pod(name="web", metadata=None, status=None, **spec):
    return thing("Pod", name, metadata, spec={"containers": [container()], **spec}, status=status)


def owned(name, kind, owner, labels=None, **rest):
    owners = [{"kind": kind, "name": owner, "controller": True}]
    return pod(name, {"uid": name, "ownerReferences": owners, "labels": labels}, **rest)


def workload(kind, name="web", metadata=None, status=None, pod_spec=None, **spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod(**pod_spec or {})["spec"]}
    selector = labels if kind == "ReplicationController" else {"matchLabels": labels}
    spec = {"selector": selector, "template": template, **spec}
    if kind == "CronJob":
        spec = {"suspend": spec.pop("suspend", False), "jobTemplate": {"spec": spec}}
    return thing(kind, name, metadata, spec=spec, status=status)


def node(name, labels=None, **spec):
    return thing("Node", name, {"labels": labels}, spec=spec)


def event(change, item):
    return {"type": change, "object": item}


def read(item):
    return read_pod(json.dumps(item).encode())


def events(*items):
    return [each for item in items for each in events_in(json.dumps(item).encode(), "here")]


def pods(*items):
    """By name, those that exist once all has been played."""
    found = {}
    for change, each in play(events(*items)):
        if isinstance(each, Pod):
            found[each.name] = each
            if change == "DELETED":
                del found[each.name]
    return found


def custom(kind, group, name="x", metadata=None, status=None, **spec):
    return thing(kind, name, metadata, apiVersion=f"{group}/v1", spec=spec, status=status)


def sized(cpu, name="main", **spec):
    """A pod's template, with one container that would be pinned."""
    size = {"cpu": cpu, "memory": "1Gi"}
    return {"spec": {"containers": [container(name, size, size)], **spec}}


def new_pods(*items):
    """By name, those that the input lacks."""
    return {name: each for name, each in pods(*items).items() if not (each.uid or each.node)}


def skipped(*items):
    return {each.kind: each.reason for each in simulate(events(*items)).skipped}
