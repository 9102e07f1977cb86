import pytest

from tests.planner.questions import ZONE, apart, node, pod, running, spread, workload

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
TEMPLATES = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": CLAIM}]}


def zones(*names):
    return [node(name, labels={ZONE: name[0]}) for name in names]


def disks(provisioner="ebs.csi.aws.com", mode="WaitForFirstConsumer"):
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    metadata = {"name": "disks", "annotations": default}
    fields = {"provisioner": provisioner, "volumeBindingMode": mode}
    return {"kind": "StorageClass", "metadata": metadata, **fields}


def database(replicas=3, **spec):
    return workload("db", replicas, 2, "StatefulSet", TEMPLATES, **spec)


def causes(answer):
    return {loss["lost"]: [each["cause"] for each in loss["why"]] for loss in answer["survive"]}


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
def test_a_disk_stays_in_the_zone_where_its_pod_was_placed(ask, mode):
    objects = [*zones("a", "b", "c"), disks(mode=mode), database(), workload("web", 3, 1)]
    answer = ask("capacity", objects, "--survive", "zone")
    assert causes(answer) == {"a": ["disk"], "b": ["disk"], "c": ["disk"]}
    assert (answer["pools"], answer["certainty"]) == ([], "estimated")
    shown = ask.run("capacity", objects, "--survive", "zone")
    assert shown.exit_code == 1
    assert "More nodes would not help." in " ".join(shown.stdout.split())


@pytest.mark.parametrize(
    ("provisioner", "down"),
    [("ebs.csi.aws.com", []), ("rancher.io/local-path", ["disk"]), ("efs.csi.aws.com", [])],
)
def test_how_far_a_disk_reaches_when_a_node_is_lost(ask, provisioner, down):
    objects = [*zones("a1", "a2"), disks(provisioner), database(1)]
    assert causes(ask("capacity", objects, "--survive", "node")) == {"a1": down, "a2": []}


def test_an_ephemeral_volume_is_made_again(ask):
    scratch = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}}]
    objects = [*zones("a", "b"), disks(), workload("web", 2, 2, volumes=scratch)]
    assert causes(ask("capacity", objects, "--survive", "zone")) == {"a": [], "b": []}


def test_the_nodes_to_add_are_enough_and_one_fewer_is_not(ask):
    def answer(*names):
        return ask("capacity", [*zones(*names), workload("web", 6, 7)], "--survive", "zone")

    short = answer("a", "b", "c")
    assert causes(short) == {zone: ["room", "room"] for zone in "abc"}
    assert short["pools"][0]["add"] == 2
    assert any(causes(answer("a", "b", "c", "a2")).values())
    assert not any(causes(answer("a", "b", "c", "a2", "b2")).values())


def test_anti_affinity_by_node_needs_a_node_and_by_zone_cannot_be_helped(ask):
    def answer(*key):
        objects = [*zones("a", "b", "c"), workload("log", 3, 1, affinity=apart("log", *key))]
        return ask("capacity", objects, "--survive", "zone")

    assert causes(answer())["a"] == causes(answer(ZONE))["a"] == ["affinity"]
    assert (answer()["pools"][0]["add"], answer(ZONE)["pools"]) == (2, [])


def test_a_lost_zone_still_counts_in_a_spread(ask):
    web = workload("web", 3, 1, topologySpreadConstraints=spread("web"))
    answer = ask("capacity", [*zones("a", "b", "c"), web], "--survive", "zone")
    assert causes(answer)["a"] == ["spread"]


@pytest.mark.parametrize(("needed", "broken"), [(2, False), (3, True)])
def test_budgets(ask, needed, broken):
    spec = {"selector": {"matchLabels": {"app": "db"}}, "minAvailable": needed}
    budget = {"kind": "PodDisruptionBudget", "metadata": {"name": "db"}, "spec": spec}
    objects = [*zones("a", "b", "c"), disks(), database(), budget]
    loss = ask("capacity", objects, "--survive", "zone")["survive"][0]
    assert loss["budgets"] == [{"budget": "default/db", "running": 2, "needed": 3}] * broken


def test_any_label_is_a_domain_and_a_bare_pod_is_gone(ask):
    racks = [node(name, labels={"rack": name}) for name in "ab"]
    objects = [*racks, running("bare", 1, "a", owner=None), running("owned", 1, "a")]
    answer = ask("capacity", objects, "--survive", "rack")
    assert causes(answer) == {"a": ["no controller"], "b": []}
    wrong = ask.run("capacity", objects, "--survive", "rak")
    assert wrong.exit_code == 2
    assert "no node has the label rak; did you mean rack?" in wrong.stderr


def test_a_drain_comes_after_the_disks_are_made(ask):
    objects = [*zones("a", "b", "c"), disks(), database(), pod("other", 1)]
    results = ask("plan", objects, "--drain", "b")["results"]
    assert [each["pod"] for each in results if not each["node"]] == ["default/db-1"]
    assert len(results) == 4


def test_a_running_workload_has_headroom(ask):
    [result] = ask("capacity", [node("a"), running("web", 4, "a")])["running"]
    assert (result["workload"], result["pending"], result["fits"]) == ("default/web", 0, 2)


def test_the_next_replica_of_a_running_set_is_not_tied_to_the_disk_of_the_last(ask):
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}
    reach = {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    volume = {"kind": "PersistentVolume", "metadata": {"name": "v"}}
    volume["spec"] = {"capacity": {"storage": "1Gi"}, "storageClassName": "disks"} | reach
    volume["spec"] |= {"accessModes": ["ReadWriteOnce"]}
    claim = {"kind": "PersistentVolumeClaim", "metadata": {"name": "data-db-0"}}
    claim["spec"] = CLAIM | {"volumeName": "v", "storageClassName": "disks"}
    mounted = [{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}]
    first = running("db-0", 7, "a", owner="StatefulSet", volumes=mounted)
    answer = ask("capacity", [*zones("a", "b"), disks(), volume, claim, first])
    assert answer["running"][0]["fits"] == 3
