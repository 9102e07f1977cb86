"""The chart on the guest, and what its tests do there again and again."""

import json

from corefit.hardware import cpuset
from lab.node_guest import PROJECT
from tests.node.manual import Terminal
from tests.node.pods import Pods, container, pod
from tests.node.test_burst import bandwidths
from tests.node.test_manage import began_on, quotas, reporting, scheduled
from tests.node.test_observe import pinned, published

RELEASE = "576d49b"
REPOSITORY = "registry.example/corefit"
IN_A_CACHE = {"corefit.dev/require": "l3"}
CACHES = [cpuset.parse(f"{first}-{first + 3}") for first in range(0, 16, 4)]
UNHURRIED = {"leaseDuration": "90s", "renewDeadline": "80s", "retryPeriod": "10s"}
VALUES = {
    "scheduler": {
        "replicas": 1,  # With one node, a second replica's disruption budget would stop the drain.
        "config": {"leaderElection": UNHURRIED},
    },
    "agent": {
        "kubelet": {
            "configPaths": ["/etc/kubernetes/kubelet.yaml", "/etc/kubernetes/kubelet.conf.d"]
        },
        "cachefit": {"clusterSettings": {"reservedSystemCPUs": "0-1"}},
    },
}
KERNEL_BURST_ONLY = "--set agent.burst.clusterStrategy.policy=cpuBurstOnly"
# These are the quota and the burst of the container `web` and of its pod, in millicores.
BASE, SAVING, RAISED = ({"app": each, "": each} for each in [(600, 0), (600, 600), (1800, 600)])
UPGRADE_CRD, UPGRADE, ROLL_BACK = "apply --server-side", "reuse-values$", "helm rollback"


class Release:
    """What the steps share: the node, its pods and the user's terminal."""

    def __init__(self, guest, folder):
        self.guest, self.cluster, self.pods = guest, guest.cluster, Pods(guest)
        self.terminal = Terminal(guest.cluster, folder)
        self.run, self.follow = self.terminal.run, self.terminal.follow
        (folder / "values.json").write_text(json.dumps(VALUES))
        self.use_chart_of(PROJECT)

    def use_chart_of(self, checkout):
        link = self.terminal.folder / "deploy"
        link.unlink(missing_ok=True)
        link.symlink_to(checkout / "deploy")

    def install(self, more=""):
        self.follow("create namespace")
        self.follow("label namespace")
        self.follow("helm install", f"--values values.json {more}")

    def settles(self, mode, tag="0.1.0"):
        """Waits until just one agent, of that mode, and one scheduler run, and both are ready."""

        def summary(each):
            (only,) = each["spec"]["containers"]
            conditions = {c["type"]: c["status"] for c in each["status"].get("conditions", ())}
            ready = (
                conditions.get("Ready") == "True" and "deletionTimestamp" not in each["metadata"]
            )
            role = each["metadata"]["labels"].get("app.kubernetes.io/component", only["name"])
            return role, only["image"], ready

        wanted = [(role, f"{REPOSITORY}:{tag}", True) for role in (mode, "scheduler")]
        self.run("kubectl rollout status -n corefit daemonset,deployment")
        self.guest.until(lambda: sorted(map(summary, self.own_pods())) == wanted)
        restarts = [p["status"]["containerStatuses"][0]["restartCount"] for p in self.own_pods()]
        # The first release has no startup probe, so a start that is slow here gets it restarted.
        assert restarts == [0, 0] or tag == RELEASE

    def own_pods(self):
        return self.cluster.list("Pod", "corefit")

    def pin(self, name, cpus):
        """Starts a pod through the installed scheduler, and gives the CPUs that it began on."""
        self.pods.start(scheduled(name, reporting("app", cpus), annotations=IN_A_CACHE))
        held = began_on(self.pods, name)
        assert cpuset.parse(held).bit_count() == cpus
        assert any(not cpuset.parse(held) & ~cache for cache in CACHES)
        assert self.pods.cpus(name) == {"app": held}
        assert quotas(self.pods, name) == {"app": "max", "": "max"}
        self.guest.until(lambda: pinned(published(self.guest)).get((name, "app")) == held)
        return held

    def start_web(self):
        self.pods.start(pod("web", container("app", "600m", request="10m")))

    def web_reaches(self, cpus, bandwidth):
        folders = self.pods.cgroups("web")
        self.guest.until(lambda: self.pods.cpus("web") == {"app": cpus})
        self.guest.until(lambda: bandwidths(self.guest, folders) == bandwidth)

    def snapshot_of(self, *names):
        """Whatever must outlast an upgrade: each container's ID, CPUs and quotas."""
        pods = self.pods
        return [
            (pods.running(n)["app"]["containerID"], pods.cpus(n), quotas(pods, n)) for n in names
        ]
