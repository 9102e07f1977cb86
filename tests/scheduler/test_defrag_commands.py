"""The commands that `corefit defrag` prints, run as they are against a real cluster."""

import os
import subprocess

import pytest

from tests.cluster import until
from tests.scheduler.live import QUICK, bound, create, told
from tests.scheduler.objects import agent_lease, node, pod, replica_of, report

pytestmark = pytest.mark.cluster

URGENT = {"kind": "PriorityClass", "metadata": {"name": "keen"}, "value": 9}


def test_they_get_the_wide_pod_bound_though_replacements_outrank_it(cluster, crd, start, corefit):
    def replica(name, cpus, **spec):
        more = {"priorityClassName": "keen", "metadata": replica_of(name)}
        return pod(name, cpus, pinned=True, **more, **spec)

    cluster.create(URGENT)
    for name in "ab":
        create(cluster, node(name, 15), agent_lease(name, 600))
        cluster.create(report(name, topology_policy="single-numa-node"))
    sizes = {"a0": 6, "a1": 2, "b0": 5, "b1": 6}
    create(cluster, *(replica(name, cpus, nodeName=name[0]) for name, cpus in sizes.items()))
    cluster.create(pod("wide", 8, pinned=True))
    start(**QUICK)
    told(cluster, "wide", "Insufficient cpu")

    text = corefit("defrag", "--kubeconfig", cluster.kubeconfig).stdout
    script = text.partition("To make them, run:\n")[2].partition("\n\n")[0]
    environment = os.environ | {"KUBECONFIG": str(cluster.kubeconfig)}
    with subprocess.Popen(["sh", "-ec", script], env=environment) as shell:
        try:
            # We stand in for the pod's kubelet, and then for a controller at its least helpful.
            until(lambda: cluster.get("Pod", "a1")["metadata"].get("deletionTimestamp"), timeout=90)
            cluster.delete("Pod", "a1")
            cluster.create(replica("again", 2))
            assert shell.wait(90) == 0
        finally:
            shell.kill()
    assert (bound(cluster, "wide"), bound(cluster, "again")) == ("a", "b")
    assert not cluster.get("Node", "a")["spec"].get("taints")
