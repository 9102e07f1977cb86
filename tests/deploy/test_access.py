"""What the chart's service accounts may not do. What they need is tested by using them."""

import json
import re

import pytest
import yaml

from tests.cluster import until
from tests.deploy import chart
from tests.scheduler.objects import agent_lease, report

pytestmark = pytest.mark.cluster

NOT_ITS_OWN = "the agent of node a may write only its own object and Lease"


@pytest.fixture
def agent(cluster, tmp_path):
    """Runs kubectl as the agent of a node. Gives the refusal, if there is one."""

    def of(node):
        user = {"token": chart.token(cluster, "corefit-agent", node)}
        kubeconfig = cluster.write_kubeconfig(tmp_path / f"{node}.kubeconfig", user)

        def kubectl(*words, item=None):
            (file := tmp_path / "item.json").write_text(json.dumps(item))
            flags = f"--kubeconfig={kubeconfig}", f"--namespace={chart.NAMESPACE}"
            try:
                chart.run(cluster, "kubectl", *flags, *words, *(["-f", file] if item else []))
            except RuntimeError as error:
                return str(error)
            return ""

        return kubectl

    chart.install(cluster)
    cluster.apply(yaml.safe_load((chart.CHART / "crds/noderesourcetopologies.yaml").read_text()))
    nobody = of(None)  # a new policy takes a moment to come into force
    until(lambda: "names no node" in nobody("create", "--dry-run=server", item=report("a")))
    return of


def lease(name, holder):
    metadata = {"name": name, "namespace": chart.NAMESPACE}
    head = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}
    return head | {"spec": {"holderIdentity": holder}}


def test_an_agent_writes_only_its_own_nodes_object(cluster, agent):
    a = agent("a")
    assert a("create", item=report("a")) == ""
    assert NOT_ITS_OWN in a("create", item=report("b"))
    cluster.create(report("b"))
    apply = "apply", "--server-side", "--force-conflicts"
    assert a(*apply, item=report("a", policy="cachefit")) == ""
    assert NOT_ITS_OWN in a(*apply, item=report("b", policy="cachefit"))
    assert "cannot delete" in a("delete", item=report("a"))


def test_an_agent_vouches_only_for_its_own_node(cluster, agent):
    a, apply = agent("a"), ("apply", "--server-side", "--force-conflicts")
    theirs = cluster.create(agent_lease("b", 40))["metadata"]["name"]
    assert a(*apply, item=lease("corefit-agent-a", "a")) == ""
    for name, holder in (theirs, "a"), ("corefit-agent-a", "b"), ("corefit-scheduler", "a"):
        assert NOT_ITS_OWN in a(*apply, item=lease(name, holder))


@pytest.mark.parametrize(
    ("account", "verb", "resource", "namespace"),
    [
        ("agent", "get", "secrets", chart.NAMESPACE),
        ("agent", "patch", "nodes", ""),
        ("agent", "patch", "pods", "default"),
        ("agent", "patch", "leases", "kube-node-lease"),
        ("scheduler", "get", "secrets", chart.NAMESPACE),
        ("scheduler", "create", "pods", "default"),
        ("scheduler", "update", "leases/kube-scheduler", chart.NAMESPACE),
        ("scheduler", "list", "leases", "kube-node-lease"),
    ],
)
def test_an_account_is_refused_what_it_does_not_need(cluster, account, verb, resource, namespace):
    chart.install(cluster)
    resource, _, name = resource.partition("/")
    group = "coordination.k8s.io" if resource == "leases" else ""
    asked = {"verb": verb, "group": group, "resource": resource, "name": name}
    spec = {"user": f"system:serviceaccount:{chart.NAMESPACE}:corefit-{account}"}
    spec["resourceAttributes"] = asked | {"namespace": namespace}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    assert not cluster.request("POST", path, {"spec": spec})["status"]["allowed"]


def test_the_schedulers_manual_lists_the_charts_rules(cluster):
    def granted(rules):
        return {(r, verb) for rule in rules for r in rule["resources"] for verb in rule["verbs"]}

    manual = (chart.ROOT / "docs/scheduler.md").read_text()
    [listed] = re.findall(r"```yaml\nrules:(.*?)```", manual, re.DOTALL)
    found = chart.render(cluster)
    rules = [
        r for kind in ("ClusterRole", "Role") for r in found[kind, "corefit-scheduler"]["rules"]
    ]
    assert granted(rules) == granted(yaml.safe_load(listed))
