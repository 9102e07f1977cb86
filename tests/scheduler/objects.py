"""Objects for the scheduler's tests, as plain dicts."""

from corefit.allocator.ledger import Ledger
from corefit.allocator.policies import policy_for
from corefit.allocator.settings import Settings
from corefit.hardware import synthetic
from corefit.nrt.write import document

HOSTNAME = "kubernetes.io/hostname"
WIDGET = "example.com/widget"
DISK = {"accessModes": ["ReadWriteOnce"], "storageClassName": "disks"}
# Two NUMA nodes of 8 CPUs, each with two caches. CPU 0 is reserved.
MACHINE = synthetic.parse("package:2 numa:1 l3:2 core:4 pu:1")


def node(name, cpus=4, **spec):
    size = {"cpu": str(cpus), "memory": "64Gi", "pods": "110", WIDGET: "8"}
    metadata = {"name": name, "labels": {HOSTNAME: name}}
    return {"kind": "Node", "metadata": metadata, "spec": spec, "status": {"allocatable": size}}


def pod(name, cpus=1, *, pinned=False, limits=None, metadata=None, **spec):
    size = {"cpu": str(cpus), **({"memory": "64Mi"} if pinned else {}), **(limits or {})}
    app = {"name": "app", "image": "app", "resources": {"requests": size, "limits": size}}
    return {
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", **(metadata or {})},
        "spec": {"schedulerName": "corefit", "containers": [app], **spec},
    }


def group(name, minimum):
    """Its kind is as the scheduler knows it, with its API group."""
    head = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup.scheduling.x-k8s.io"}
    metadata = {"name": name, "namespace": "default"}
    return head | {"metadata": metadata, "spec": {"minMember": minimum}}


def member(name, gang, cpus, **spec):
    return pod(name, cpus, metadata={"labels": {"scheduling.x-k8s.io/pod-group": gang}}, **spec)


def storage_class(provisioner):
    delayed = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    return {"kind": "StorageClass", "metadata": {"name": "disks"}, **delayed}


def pod_and_claim(name):
    size = {"resources": {"requests": {"storage": "1Gi"}}}
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": name}}
    metadata = {"name": name, "namespace": "default"}
    claim = {"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": DISK | size}
    return claim, pod(name, volumes=[volume])


def requiring(level):
    return {"annotations": {"corefit.dev/require": level}}


def replica_of(name):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name}
    return {"labels": {"app": name}, "ownerReferences": [owner | {"controller": True}]}


def near(app, kind="podAffinity"):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def ledger(**settings):
    return Ledger.empty(policy_for(MACHINE, Settings(reserved_cpus=1, **settings)))


def report(name, **settings):
    """That of an idle node of 15 allocatable CPUs."""
    return document(name, ledger(**settings))


def agent_lease(name, seconds=40):
    labels = {"app.kubernetes.io/name": "corefit-agent"}
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": f"agent-{name}", "namespace": "kube-system", "labels": labels},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": seconds},
    }


def rejection(reason="TopologyAffinityError"):
    return {"phase": "Failed", "reason": reason, "message": "Pod was rejected: no room"}


def configuration(**fields):
    kind = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return kind | fields
