"""What a kubelet shows of its devices. The files in `recorded` are those of kubelet 1.34.3."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc

from corefit.agent.devices import checkpoint, pod_resources
from lab.kubelet_oracle.fake_cri import message

RECORDED = Path(__file__).with_name("recorded")
GPU = "example.com/gpu"


def write_checkpoint(root, healthy="0a 0b 1a 1b", **pods):
    """Each pod maps its containers to their ids. An id's first digit is its NUMA node."""
    entries = [
        {
            "PodUID": f"uid-{pod}",
            "ContainerName": container,
            "ResourceName": GPU,
            "DeviceIDs": {
                id_[0]: [i for i in ids.split() if i[0] == id_[0]] for id_ in ids.split()
            },
        }
        for pod, containers in pods.items()
        for container, ids in containers.items()
    ]
    data = {"PodDeviceEntries": entries or None, "RegisteredDevices": {GPU: healthy.split()}}
    (file := root / checkpoint.PATH[1:]).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"Data": data, "Checksum": 1}))
    return file


def allocatable(ids):
    def entry(id_):
        return message((1, GPU), (2, id_), (3, message((1, message((1, int(id_[0])))))))

    return message(*((1, entry(id_)) for id_ in ids.split()))


@contextmanager
def serving(socket, answer):
    """`answer` takes the call's context, and gives the reply's bytes."""
    _, service, name = pod_resources.METHOD.split("/")
    method = grpc.unary_unary_rpc_method_handler(lambda _, context: answer(context))
    handler = grpc.method_handlers_generic_handler(service, {name: method})
    server = grpc.server(ThreadPoolExecutor(1), handlers=[handler])
    socket.parent.mkdir(parents=True, exist_ok=True)
    server.add_insecure_port(f"unix://{socket}")
    server.start()
    try:
        yield
    finally:
        server.stop(0).wait()


def with_gpus(container, count):
    container["resources"].setdefault("limits", {})[GPU] = str(count)
    return container
