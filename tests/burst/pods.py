"""Pods as the API server sends them."""

import json

UID = "0b5c6f0e-7d1a-4c3b-9a55-2f6d8e1c4b77"


def container_id(name):
    return name.encode().hex().ljust(64, "0")


def resources(millicores):
    return {"limits": {"cpu": f"{millicores}m"}} if millicores else {}


def pod(
    apps, *, sidecars=(), inits=(), asked=None, conditions=(), annotations=None, uid=UID, **spec
):
    """`apps` maps every container to its granted limit; `asked` holds those the spec changes."""
    wanted = apps | (asked or {})
    early = [name for name in apps if name in (*sidecars, *inits)]
    late = [name for name in apps if name not in early]

    def container(name):
        policy = {"restartPolicy": "Always"} if name in sidecars else {}
        return {"name": name, "resources": resources(wanted[name]), **policy}

    def status(name):
        identity = f"containerd://{container_id(name)}"
        return {"name": name, "containerID": identity, "resources": resources(apps[name])}

    return json.dumps(
        {
            "metadata": {"name": "web", "uid": uid, "annotations": annotations or {}},
            "spec": {
                "initContainers": list(map(container, early)),
                "containers": list(map(container, late)),
                **spec,
            },
            "status": {
                "conditions": [{"type": kind, "status": "True"} for kind in conditions],
                "initContainerStatuses": list(map(status, early)),
                "containerStatuses": list(map(status, late)),
            },
        }
    ).encode()
