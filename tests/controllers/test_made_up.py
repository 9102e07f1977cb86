from corefit.controllers.control_plane import simulate
from corefit.objects.node import Node
from corefit.objects.pod import Pod
from corefit.objects.storage import PersistentVolumeClaim
from tests.objects.written import events, node, owned, pod, thing, workload

MADE_UP = [Node("new", {}, {})]


def played(kind, *items):
    return [each for _, each in simulate(events(*items), MADE_UP).events if isinstance(each, kind)]


def database(storage_class=None):
    template = {"metadata": {"name": "data"}, "spec": {"storageClassName": storage_class}}
    return workload("StatefulSet", volumeClaimTemplates=[template])


def test_a_storage_class_is_assumed_and_told_of():
    for name, told in (None, "a default StorageClass"), ("fast", "StorageClass fast"):
        (claim,) = played(PersistentVolumeClaim, database(name))
        assert (claim.bound, "assumed" in claim.remark) == (True, True)
        assert simulate(events(database(name)), MADE_UP).notes[0].startswith(told)


def test_it_is_assumed_beside_real_nodes_unless_their_classes_are_shown():
    for shown, bound in (
        (thing("RuntimeClass", "other"), True),
        (thing("StorageClass", "other", provisioner="a.io"), False),
        (thing("PriorityClass", "system-node-critical"), False),
    ):
        (claim,) = played(PersistentVolumeClaim, database("fast"), node("a"), shown)
        assert claim.bound == bound


def test_none_is_assumed_for_static_volumes():
    volume = thing(
        "PersistentVolume", "v", spec={"storageClassName": "fast", "volumeMode": "Block"}
    )
    for items in (database("fast"), volume), (database(""),):
        assert [each.bound for each in played(PersistentVolumeClaim, *items)] == [False]


def test_a_pods_classes_are_assumed():
    (made,) = played(Pod, pod(runtimeClassName="nvidia", priorityClassName="high"))
    assert made.spec.unjudged == ()
    assert [each.split(" is ")[0] for each in made.assumptions] == [
        "RuntimeClass nvidia",
        "PriorityClass high",
    ]


def test_an_added_node_gets_the_daemons_that_every_real_node_has():
    daemons = [
        owned(f"{name}-{n}", "DaemonSet", name, nodeName=n)
        for name, n in [("logs", "a"), ("logs", "b"), ("gpu", "a")]
    ]
    assert [p.name for p in played(Pod, node("a"), node("b"), *daemons) if not p.node] == [
        "logs-new"
    ]


def test_a_label_that_no_added_node_has_is_named():
    notes = simulate(events(pod(nodeSelector={"disk": "ssd"})), MADE_UP).notes
    assert "labels that pods ask for (disk)" in notes[0]
