import json
from pathlib import Path

import msgspec
import pytest
import yaml

from corefit.kube.resources import BY_KIND
from corefit.nrt.read import ledger_of
from corefit.objects.kinds import KINDS
from corefit.planner.snapshot.trim import trimmed
from lab.scheduler_oracle import cases
from tests.planner.questions import pod
from tests.planner.small_cluster import SECRET, confiding, deployment

TESTS = Path(__file__).parents[2]


def both(item):
    whole = msgspec.json.encode(item)
    return whole, trimmed(BY_KIND[item["kind"]], msgspec.Raw(whole))


def assert_read_alike(item):
    whole, cut = both(item)
    expected, found = map(KINDS[item["kind"]].read, (whole, cut))
    if expected.kind == "Workload":  # Its commands and environment are not saved.
        assert found.whole_template is None or not found.stored
        expected = msgspec.structs.replace(expected, whole_template=found.whole_template)
    assert found == expected
    assert SECRET.encode() not in cut


def test_what_kube_scheduler_was_recorded_with_is_read_the_same():
    recorded = cases.read(TESTS / "engine/recordings/default.jsonl.xz")[::5]
    items = [i for case in recorded for i in case["objects"] + [p["pod"] for p in case["probes"]]]
    items = [item for item in items if item["kind"] in KINDS]
    assert len({item["kind"] for item in items}) > 12
    for item in items:
        assert_read_alike(item)


@pytest.mark.parametrize(
    "spec",
    [
        {"rackRef": {"name": SECRET}},
        {"tolerations": [{"key": "a", "operator": "Gt", "value": "1"}]},
        {"affinity": {"gangAffinity": {}}},
        {"initContainers": [{"name": "setup", "args": [SECRET], "accelerators": SECRET}]},
    ],
)
def test_what_is_not_understood_stays_so(spec):
    item = confiding(pod("a", 1, **spec))
    assert KINDS["Pod"].read(both(item)[1]).spec.unjudged
    assert_read_alike(item)


def test_templates_lose_their_secrets_too():
    item = deployment("db", 2, 4) | {"kind": "StatefulSet"}
    claim = {"metadata": {"name": "data", "annotations": {"password": SECRET}}}
    item["spec"]["volumeClaimTemplates"] = [claim]
    item["spec"]["template"]["metadata"]["annotations"]["corefit.dev/require"] = "l3"
    cut = both(item)[1]
    assert SECRET.encode() not in cut
    assert KINDS["StatefulSet"].read(cut).template.spec.require == "l3"


def test_reports_give_the_same_ledger():
    for report in yaml.safe_load_all((TESTS / "nrt/version-1.yaml").read_text()):
        report["metadata"]["annotations"] = {"token": SECRET}
        whole, cut = (ledger_of(each, [], "", complete=False) for each in both(report))
        assert (cut.policy.machine, cut.held) == (whole.policy.machine, whole.held)
        assert SECRET not in json.dumps(json.loads(both(report)[1]))


@pytest.mark.parametrize(
    "status",
    [
        {"phase": "Running", "message": SECRET},
        {"phase": "Failed", "reason": "TopologyAffinityError", "message": "Pod was rejected: no"},
    ],
)
def test_a_pods_message_is_kept_only_if_it_tells_of_a_rejection(status):
    assert_read_alike(pod("a", 1, status=status, nodeName="n"))
