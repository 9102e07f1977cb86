"""Manifests for dynamic resource allocation, and the real controller of claims."""

import subprocess
from contextlib import contextmanager

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
NUMA, PCIE_ROOT = "resource.kubernetes.io/numaNode", "resource.kubernetes.io/pcieRoot"
# The features that are on by default from 1.36, as flags for the programs of 1.34.
LATER_GATES = (
    "--feature-gates=DRADeviceTaints=true,DRAPartitionableDevices=true,"
    "DRAConsumableCapacity=true,DRAExtendedResource=true"
)
LATER_APIS = "--runtime-config=resource.k8s.io/v1alpha3=true"


def manifest(kind, key, api=API, **body):
    namespace, _, name = key.rpartition("/")
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **body}


def selectors(*expressions):
    return {"selectors": [{"cel": {"expression": e}} for e in expressions]} if expressions else {}


def device_class(name="gpu", *expressions, **spec):
    return manifest("DeviceClass", name, spec=selectors(*expressions) | spec)


def device(name, attributes=None, capacity=None, **more):
    """An attribute's type is that of its value. A capacity may be just its amount."""
    types = {bool: "bool", int: "int", str: "string"}
    typed = {
        k: {types[type(v)]: v} if type(v) in types else v for k, v in (attributes or {}).items()
    }
    sized = {k: v if isinstance(v, dict) else {"value": v} for k, v in (capacity or {}).items()}
    return {"name": name, "attributes": typed, "capacity": sized} | more


def gpus(count, numa_nodes=2):
    """They are numbered in the order of their NUMA nodes, as drivers list them."""
    return [device(f"gpu-{n}", {"index": n, NUMA: n * numa_nodes // count}) for n in range(count)]


def resource_slice(pool, devices, driver=DRIVER, name="", generation=1, slices=1, **spec):
    """Unless it says otherwise, it is for the node that has the pool's name."""
    reach = (
        {}
        if spec.keys() & {"allNodes", "nodeSelector", "perDeviceNodeSelection"}
        else {"nodeName": pool}
    )
    whole = {"name": pool, "generation": generation, "resourceSliceCount": slices}
    spec = {"driver": driver, "pool": whole, "devices": devices} | reach | spec
    return manifest("ResourceSlice", name or f"{pool}-{driver}", spec=spec)


def exact(count=1, *expressions, of="gpu", **more):
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {"deviceClassName": of} | amount | selectors(*expressions) | more


def claim_spec(*requests, **more):
    """Each request is an `exact`, or a list of them as alternatives. They are named a, b, c."""

    def named(name, request):
        if isinstance(request, dict):
            return {"name": name, "exactly": request}
        ways = [{"name": f"way-{n}"} | each for n, each in enumerate(request)]
        return {"name": name, "firstAvailable": ways}

    return {"devices": {"requests": list(map(named, "abcdefgh", requests))} | more}


def claim(key, *requests, **more):
    return manifest("ResourceClaim", key, spec=claim_spec(*requests, **more))


def template(key, *requests, **more):
    return manifest("ResourceClaimTemplate", key, spec={"spec": claim_spec(*requests, **more)})


def uses(*sources):
    """A pod's `resourceClaims`, for claims and templates. It calls each by the object's name."""
    fields = {
        "ResourceClaim": "resourceClaimName",
        "ResourceClaimTemplate": "resourceClaimTemplateName",
    }
    names = [(each["metadata"]["name"], fields[each["kind"]]) for each in sources]
    return [{"name": name, field: name} for name, field in names]


@contextmanager
def running(plane, program, *flags):
    with (
        (plane.home / f"{program}.log").open("ab") as log,
        subprocess.Popen([program, "--secure-port=0", *flags], stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def claim_controller(plane, *flags):
    """kube-controller-manager, doing nothing but making claims and freeing their devices."""
    own = f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false", "--kube-api-qps=1000"
    only = "--controllers=resourceclaim-controller"
    return running(plane, "kube-controller-manager", only, *own, *flags)
