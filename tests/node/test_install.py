"""The image and the chart on a real node, by the commands of docs/install.md and the README.

The steps of a release's life build on one another, so they are one test, and its output shows how
far it came.
"""

import json
import re
import subprocess

import pytest

from corefit.hardware import cpuset
from lab.node_guest import NODE, PROJECT
from tests.node.manual import Terminal, commands
from tests.node.pods import Pods, container, pod
from tests.node.test_burst import bandwidths
from tests.node.test_manage import EVERY_CPU, began_on, quotas, reporting, scheduled, without
from tests.node.test_observe import STATIC, pinned, published

pytestmark = pytest.mark.node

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
# An emulated node is never quiet.
NEVER_OVERLOADED = "--set agent.burst.clusterStrategy.sharePoolThresholdPercent=100"
# These are the quota and the burst of the container `web` and of its pod, in millicores.
BASE, SAVING, RAISED = ({"app": each, "": each} for each in [(600, 0), (600, 600), (1800, 600)])
UPGRADE_CRD, UPGRADE, ROLL_BACK = "apply --server-side", "reuse-values$", "helm rollback"
# `make image` built the guest's image, which is pushed nowhere. `make test-install` runs pip.
RUN_ELSEWHERE = UPGRADE_CRD, UPGRADE, ROLL_BACK, "^make image", "^docker push", "^pip"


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


@pytest.fixture
def release(booted, tmp_path):
    release = Release(booted, tmp_path)
    run = release.run
    # The chart is to bring the CRD, which other tests will have left.
    run("kubectl delete crd --all")
    yield release
    if release.own_pods():
        run("kubectl get pods,events -A")
        run("kubectl logs -n corefit -l app.kubernetes.io/part-of --prefix --tail=40", (0, 1))
    run("helm uninstall corefit -n corefit --ignore-not-found")
    run("kubectl delete namespace corefit --ignore-not-found")
    run(f"kubectl uncordon {NODE} && kubectl label node {NODE} corefit.dev/mode-")
    release.pods.delete_all()


def test_a_release_from_install_to_removal(release):
    for step in ask_as_the_readme_does, observe, burst, manage, remove:
        print(f"\n== {step.__name__}")
        step(release)
    left_out = set(commands("docs/install.md")) - release.terminal.followed
    assert [each for each in left_out if not re.search("|".join(RUN_ELSEWHERE), each)] == []


def ask_as_the_readme_does(release):
    """Nothing is installed yet, so the machine has to be captured."""

    def follow(pattern, more="", statuses=(0,)):
        return release.follow(pattern, more, "README.md", statuses)

    release.guest.configure_kubelet(**STATIC)
    release.cluster.create(pod("wide", container("app", 17), schedulerName="default-scheduler"))
    assert "Insufficient cpu" in follow("explain --cluster", statuses=(0, 1))

    # The guest can pull nothing, and corefit's image is a Debian too.
    (capture,) = re.findall(r"kubectl debug .*", follow("corefit snapshot"))
    release.run(re.sub(r"--image=\S+", f"--image={REPOSITORY}:0.1.0", capture))
    (machine,) = release.terminal.folder.glob("prod/*.lscpu")
    captured = json.loads(release.run(f"corefit topology {machine} -o json"))
    real = json.loads(release.guest.run("corefit topology -o json"))
    for level in "online", "sockets", "numa", "l3", "cores":
        assert captured[level] == real[level]
    (settings,) = release.terminal.folder.glob("prod/*.kubelet.yaml")
    assert "single-numa-node" in settings.read_text()

    release.pods.delete_all()

    release.cluster.create(scheduled("db", container("app", 2)))
    compared = json.loads(follow("compare --cluster", "-o json"))
    counts = compared["scheduler"]
    assert (counts["placed"], counts["pinned"], counts["ideal"]) == (1, 1, 1)
    assert "default/db" in (release.terminal.folder / "prod.html").read_text()
    release.pods.delete_all()


def observe(release):
    release.install()
    release.settles("observe")
    assert NODE in release.follow("get noderesourcetopologies")
    assert release.follow("the ledger is").endswith("the ledger is exact\n")

    held = release.pin("db", 2)
    release.start_web()
    release.web_reaches(without(held), BASE)


def burst(release):
    before = release.snapshot_of("db")
    release.follow("helm upgrade", NEVER_OVERLOADED, "docs/burst.md")
    release.settles("observe")
    pool = without(release.pods.cpus("db")["app"])
    release.web_reaches(pool, SAVING)
    release.run("kubectl exec web -- sh -c 'yes >/dev/null 2>&1 &'")
    release.web_reaches(pool, RAISED)
    release.run("kubectl exec web -- killall yes")
    assert release.snapshot_of("db") == before

    # This policy polls nothing, which spares the guest for the rest of the test.
    agent_and_scheduler = [each["metadata"]["uid"] for each in release.own_pods()]
    release.follow("helm upgrade", KERNEL_BURST_ONLY, "docs/burst.md")
    release.web_reaches(pool, SAVING)
    assert [each["metadata"]["uid"] for each in release.own_pods()] == agent_and_scheduler


def manage(release):
    release.follow("agent.manage=true")
    release.follow("kubectl drain", "--force")  # The test's pods have no controller.
    release.guest.configure_kubelet()
    release.follow("mode=manage")
    release.follow("kubectl uncordon")
    release.settles("manage")

    release.start_web()
    release.web_reaches(without(release.pin("db", 4)), SAVING)
    log = release.run("kubectl logs -n corefit daemonset/corefit-agent-manage")
    assert "managing the containers" in log and "cgroup" not in log


def remove(release):
    release.follow("corefit.dev/mode-")
    release.follow("kubectl wait")
    release.follow(">root.json")
    assert "Every container may use all CPUs" in release.follow("corefit unpin")
    release.web_reaches(EVERY_CPU, SAVING)
    assert release.pods.cpus("db") == {"app": EVERY_CPU}
    assert quotas(release.pods, "db") == {"app": "400000", "": "400000"}

    release.follow("helm uninstall")
    release.follow("delete namespace")
    release.follow("delete crd")
    release.web_reaches(EVERY_CPU, BASE)
    kinds = "clusterroles,clusterrolebindings,validatingadmissionpolicies,crds,namespaces"
    assert "corefit" not in release.run(f"kubectl get {kinds} -o name")


def test_an_upgrade_from_the_first_release_and_back(release, tmp_path):
    old = tmp_path / "old"
    archive = ["git", "-C", PROJECT, "archive", "--prefix=old/", RELEASE, "deploy"]
    subprocess.run(
        ["tar", "-x", "-C", tmp_path], input=subprocess.check_output(archive), check=True
    )
    release.guest.configure_kubelet()
    release.follow("mode=manage")
    release.use_chart_of(old)
    # That chart has no quota for the critical classes, so this cluster would start none of them.
    ordinary = "--set agent.priorityClassName= --set scheduler.priorityClassName="
    release.install(
        f"--set image.tag={RELEASE} --set agent.manage=true {KERNEL_BURST_ONLY} {ordinary}"
    )
    release.settles("manage", RELEASE)
    release.start_web()
    db = release.pin("db", 4)
    release.web_reaches(without(db), SAVING)

    before = release.snapshot_of("db")
    release.use_chart_of(PROJECT)
    release.follow(UPGRADE_CRD)
    release.follow(UPGRADE, "--set image.tag=0.1.0")
    release.settles("manage")
    assert release.snapshot_of("db") == before
    cache = release.pin("cache", 3)
    release.web_reaches(without(db, cache), SAVING)

    before = release.snapshot_of("db", "cache")
    release.follow(ROLL_BACK)
    release.settles("manage", RELEASE)
    assert release.snapshot_of("db", "cache") == before
    release.web_reaches(without(db, cache), SAVING)
