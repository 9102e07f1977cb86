"""`manage` under a real kubelet and containerd, with pods that `corefit scheduler` places."""

import json

import pytest

from corefit.hardware import cpuset
from lab.node_guest import NODE
from tests.agent.scrape import samples
from tests.node.pods import IDLE, container, pod
from tests.node.runtimes import CRUN
from tests.node.test_burst import bandwidths
from tests.node.test_observe import STATIC, pinned, published
from tests.scheduler.replica import Replica

pytestmark = pytest.mark.node

EVERY_CPU = "0-15"
SETTINGS = {"reservedSystemCPUs": "0-1"}
# A container's first act, so that its log shows where it began.
REPORT = "grep _allowed_list /proc/self/status"


def reporting(name, cpus=None, then=IDLE, **fields):
    return container(name, cpus, f"{REPORT}; {then}", **fields)


def scheduled(name, *containers, **fields):
    return pod(name, *containers, schedulerName="corefit", **fields)


def without(*lists):
    return cpuset.show(cpuset.parse(EVERY_CPU) & ~cpuset.union(map(cpuset.parse, lists)))


def manage(guest, burst=None, **settings):
    config = {"cachefit": {"clusterSettings": SETTINGS | settings}, "burst": burst}
    guest.start_agent("--mode=manage", config=config)


def began_on(pods, name, container="app", what="Cpus"):
    log = pods.guest.until(lambda: pods.log(name, container))
    return dict(map(str.split, log.splitlines()))[f"{what}_allowed_list:"]


def quotas(pods, name):
    """In microseconds, for each running container, and under "" for the pod."""
    folders = pods.cgroups(name)
    words = pods.guest.run("cat " + " ".join(f"{f}/cpu.max" for f in folders.values())).split()
    return dict(zip(folders, words[::2], strict=True))


def drift(guest):
    return samples(guest.ask_agent("/metrics"), "corefit_manage_drift_total")[()]


@pytest.fixture
def scheduler(guest, tmp_path):
    guest.configure_kubelet()
    replica = Replica(tmp_path, guest.cluster.kubeconfig)
    yield replica
    replica.kill()
    print(replica.log)


@pytest.fixture
def plan(guest, corefit):
    """The CPUs that `corefit plan` gives these pods, in this order, on the cluster as it is now."""

    def plan(*pending):
        kinds = "Node", "NodeResourceTopology"
        items = [guest.cluster.get(kind, NODE) for kind in kinds] + [
            {"apiVersion": "v1", "kind": "Pod", **each} for each in guest.cluster.list("Pod")
        ]
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": [*items, *pending]})
        done = corefit("plan", "-f", "-", "-o", "json", stdin=listed)
        assert done.exit_code == 0, done.output
        results = json.loads(done.stdout)["results"]
        assert {(each["node"], each["certainty"]) for each in results} == {(NODE, "exact")}
        return [each["cpus"] for each in results]

    return plan


@pytest.mark.node(CRUN)
def test_containers_run_where_plan_predicted(guest, pods, scheduler, plan):
    manage(guest)
    web = scheduled("web", reporting("app"))
    db = scheduled("db", reporting("app", 4), annotations={"corefit.dev/require": "l3"})
    inits = [reporting("proxy", 1, sidecar=True), reporting("setup", 6, "true")]
    etl = scheduled("etl", reporting("app", 2), reporting("helper", "500m"), inits=inits)
    for_web, for_db, for_etl = plan(web, db, etl)
    assert (for_web, for_etl.keys()) == ({}, {"proxy", "setup", "app"})

    pods.start(web)
    assert began_on(pods, "web") == EVERY_CPU
    pods.start(db)
    assert began_on(pods, "db") == for_db["app"]
    assert pods.cpus("web") == {"app": without(for_db["app"])}
    assert quotas(pods, "db") == {"app": "max", "": "max"}

    pods.start(etl)
    assert {name: began_on(pods, "etl", name) for name in for_etl} == for_etl
    annotations = guest.cluster.get("Pod", "etl")["metadata"]["annotations"]
    assert json.loads(annotations["corefit.dev/cpus"]) == for_etl
    assert quotas(pods, "etl") == {"proxy": "max", "app": "max", "helper": "50000", "": "max"}

    # What only the init container held is in the pool again.
    lasting = {name: for_etl[name] for name in ("proxy", "app")}
    pool = without(for_db["app"], *lasting.values())
    assert began_on(pods, "etl", "helper") == pool
    assert pods.cpus("etl") == lasting | {"helper": pool}
    assert pods.cpus("web") == {"app": pool}
    guest.until(lambda: cpuset.show(published(guest).room.shared) == pool)
    assert pinned(published(guest)) == {("db", "app"): for_db["app"]} | {
        ("etl", name): cpus for name, cpus in lasting.items()
    }

    pods.delete("db")
    assert pods.cpus("web") == {"app": without(*lasting.values())}
    assert drift(guest) == 0

    guest.run(f"echo 0 >{pods.cgroups('etl')['app']}/cpuset.cpus")
    guest.until(lambda: drift(guest) == 1)
    assert pods.cpus("etl")["app"] == for_etl["app"]


@pytest.mark.node(CRUN)
def test_cpus_are_kept_through_crashes_and_given_back_by_unpin(guest, pods, scheduler, plan):
    bound = {"memoryManagerPolicy": "Static", "reservedMemory": STATIC["reservedMemory"]}
    manage(guest, **bound)
    web, db = scheduled("web", reporting("app")), scheduled("db", reporting("app", 4))
    late, last = scheduled("late", reporting("app", 2)), scheduled("last", reporting("app", 3))
    _, for_db, for_late, for_last = plan(web, db, late, last)
    pods.start(web, db)
    assert began_on(pods, "db") == for_db["app"]
    assert began_on(pods, "db", what="Mems") == str(int(for_db["app"].split("-")[0]) // 8)

    def crash_db():
        before = pods.running("db")["app"]["restartCount"]
        guest.run(f"echo 1 >{pods.cgroups('db')['app']}/cgroup.kill")
        guest.until(lambda: pods.running("db").get("app", {}).get("restartCount") == before + 1)

    crash_db()
    assert began_on(pods, "db") == for_db["app"]

    # The runtime fails open, and the agent repairs that on its return.
    guest.stop_agent("KILL")
    pods.start(late)
    assert began_on(pods, "late") == EVERY_CPU
    assert quotas(pods, "late") == {"app": "200000", "": "200000"}
    manage(guest, **bound)
    guest.until(lambda: pods.cpus("late") == for_late)
    guest.until(lambda: quotas(pods, "late") == {"app": "max", "": "max"})
    assert pods.cpus("db") == for_db
    assert pods.cpus("web") == {"app": without(for_db["app"], for_late["app"])}

    guest.run("systemctl restart containerd")
    guest.until(lambda: guest.log("corefit-agent").split("listening")[-1].count("managing") == 2)
    pods.start(last)
    assert began_on(pods, "last") == for_last["app"]
    assert [pods.cpus("db"), pods.cpus("late")] == [for_db, for_late]
    assert pods.cpus("web") == {"app": without(for_db["app"], for_late["app"], for_last["app"])}

    # Such a pod, older than the runtime, gets no event for its sandbox.
    pods.delete("late")
    assert pods.cpus("web") == {"app": without(for_db["app"], for_last["app"])}

    assert "another corefit process" in guest.run("corefit unpin 2>&1", check=False)
    guest.stop_agent()
    assert "3 of 3 had to be changed" in guest.run("corefit unpin")
    assert [pods.cpus(name) for name in ("web", "db", "last")] == [{"app": EVERY_CPU}] * 3
    assert quotas(pods, "db") == {"app": "400000", "": "400000"}
    assert guest.run(f"cat {pods.cgroups('db')['app']}/cpuset.mems.effective") == "0-1\n"


def test_refusals_resizes_and_burst(guest, pods):
    def size(name, kind):
        return pods.running(name)["app"]["resources"][kind]["cpu"]

    def resize_errors():
        conditions = pods.status("db")["conditions"]
        return [each["message"] for each in conditions if each.get("reason") == "Error"]

    guest.configure_kubelet()
    manage(guest, burst={"clusterStrategy": {"policy": "cpuBurstOnly"}})
    in_a_cache = {"corefit.dev/require": "l3"}
    guest.cluster.create(pod("wide", container("app", 5), annotations=in_a_cache))
    waiting = guest.until(lambda: pods.waiting("wide", "CreateContainerError"))
    assert "had no L3 cache with 5 free CPUs" in waiting
    pods.delete("wide")

    def web(limit):
        return container("app", limit, f"cat /sys/fs/cgroup/cpu.max.burst; {IDLE}", request="10m")

    pods.start(pod("web", web("900m")), pod("db", container("app", 2), annotations=in_a_cache))
    assert guest.until(lambda: pods.log("web", "app")) == "90000\n"
    pods.resize("web", web("400m"))
    guest.until(lambda: size("web", "limits") == "400m")
    folders = pods.cgroups("web")
    guest.until(lambda: bandwidths(guest, folders) == {"app": (400, 400), "": (400, 400)})

    for cpus in 4, 1:
        pods.resize("db", container("app", cpus, request=cpus))
        # The status reads its limit from the quota, so without one it keeps the first.
        guest.until(lambda cpus=cpus: size("db", "requests") == str(cpus))
        held = pods.cpus("db")["app"]
        assert cpuset.parse(held).bit_count() == cpus
        assert pods.cpus("web") == {"app": without(held)}
        guest.until(lambda: quotas(pods, "db") == {"app": "max", "": "max"})

    pods.resize("db", container("app", 5, request=5))
    (error,) = guest.until(resize_errors)
    assert "had no L3 cache with 5 free CPUs" in error
    assert pods.cpus("db") == {"app": held}
    assert pods.running("db")["app"]["restartCount"] == 0


def test_the_agent_does_not_manage_beside_a_static_kubelet(guest):
    guest.configure_kubelet(**STATIC)
    with pytest.raises(RuntimeError, match="the kubelet's cpuManagerPolicy is static"):
        manage(guest)
