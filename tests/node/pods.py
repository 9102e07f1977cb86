"""Real pods in the guest, in the default namespace, and what the kernel says of them."""

from corefit.kube.resources import PODS
from lab.node_guest import BUSYBOX, NODE

# Unlike a bare `sleep`, it ends at SIGTERM.
IDLE = "trap exit TERM; sleep 2147483647 & wait"


def container(name, cpus=None, script=IDLE, *, request=None, sidecar=False):
    """Its limit is `cpus`. It is fit for a Guaranteed pod unless it has another `request`."""
    resources = {"limits": {"cpu": str(cpus), "memory": "64Mi"}} if cpus else {}
    resources |= {"requests": {"cpu": str(request)}} if request else {}
    made = {"name": name, "image": BUSYBOX, "command": ["sh", "-c", script], "resources": resources}
    return made | ({"restartPolicy": "Always"} if sidecar else {})


def pod(name, *containers, inits=(), annotations=None, **spec):
    """Bound to the guest, unless `spec` names a scheduler."""
    where = {} if "schedulerName" in spec else {"nodeName": NODE}
    # The host's network and the lack of a token spare the guest a second or two for each pod.
    cheap = {"hostNetwork": True, "automountServiceAccountToken": False}
    usual = {"terminationGracePeriodSeconds": 5, **cheap, **where}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": annotations or {}},
        "spec": {"containers": containers, "initContainers": inits, **usual, **spec},
    }


class Pods:
    def __init__(self, guest):
        self.guest, self.cluster = guest, guest.cluster

    def start(self, *pods):
        """Returns once all are ready."""
        for each in pods:
            self.cluster.create(each)
        for each in pods:
            self.guest.until(lambda each=each: self.is_ready(each["metadata"]["name"]))

    def delete(self, *names):
        """Returns once the kubelet has stopped them."""
        for name in names:
            self.cluster.request("DELETE", PODS.path("default", name))
        self.guest.until(lambda: not any(self.cluster.get("Pod", name) for name in names))

    def delete_all(self):
        self.delete(*(each["metadata"]["name"] for each in self.cluster.list("Pod", "default")))

    def resize(self, name, *containers):
        changes = [{key: each[key] for key in ("name", "resources")} for each in containers]
        path, patch = PODS.path("default", name, "resize"), {"spec": {"containers": changes}}
        self.cluster.request("PATCH", path, patch, "application/strategic-merge-patch+json")

    def status(self, name):
        return self.cluster.get("Pod", name)["status"]

    def is_ready(self, name):
        status = self.status(name)
        assert status["phase"] != "Failed", status
        conditions = {each["type"]: each["status"] for each in status.get("conditions", ())}
        return conditions.get("Ready") == "True"

    def running(self, name):
        """The statuses of its running containers, by name."""
        status = self.status(name)
        every = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
        return {each["name"]: each for each in every if "running" in each["state"]}

    def waiting(self, name, reason):
        """The message of a container that waits for that reason, or None."""
        states = (each["state"] for each in self.status(name).get("containerStatuses", ()))
        found = (state["waiting"] for state in states if "waiting" in state)
        return next((each["message"] for each in found if each["reason"] == reason), None)

    def log(self, name, container):
        """What its latest run has printed."""
        path = f"{PODS.path('default', name, 'log')}?container={container}"
        return self.cluster.fetch(self.cluster.server + path).decode()

    def cgroups(self, name):
        """The folder of each running container's cgroup, and under "" the pod's."""
        ids = {key: s["containerID"].split("/")[-1] for key, s in self.running(name).items()}
        found = self.guest.run("find /sys/fs/cgroup/kubepods.slice -name '*.scope'").split()
        folders = {key: next(f for f in found if id_ in f) for key, id_ in ids.items()}
        return folders | {"": min(folders.values()).rpartition("/")[0]}

    def cpus(self, name):
        """The CPUs that a process of each running container may use, as /proc gives them."""
        folders = {key: folder for key, folder in self.cgroups(name).items() if key}
        # crun keeps the processes in a cgroup of its own, inside the container's.
        first = "$(find {} -name cgroup.procs | xargs cat | head -1)"
        ask = f"grep Cpus_allowed_list /proc/{first}/status"
        lines = self.guest.run(" && ".join(map(ask.format, folders.values()))).splitlines()
        return {key: line.split()[1] for key, line in zip(folders, lines, strict=True)}
