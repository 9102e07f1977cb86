import json

import yaml

from corefit.hardware.cpuset import show
from corefit.nrt.read import ledger_of
from tests.nrt.samples import encoded, manifest, nri_plugins

LINE = "package:2 numa:1 l3:2 core:2 pu:2"


def test_pin_prints_the_report_after_its_pods(corefit):
    pods = {"kind": "List", "items": [manifest("a", 2), manifest("b", 99), manifest("c", "100m")]}
    args = "pin", "--machine", LINE, "-f", "-", "-o", "nrt", "--node-name", "worker-1"
    result = corefit(*args, stdin=encoded(pods))
    report = yaml.safe_load(result.stdout)
    ledger = ledger_of(encoded(report), None)
    assert (result.exit_code, report["metadata"]) == (1, {"name": "worker-1"})
    assert ledger.held.keys() == {"default/a", "default/c"}
    assert show(ledger.holders["default/a"]) == "1,9"


def test_the_report_of_topology_is_a_source(corefit):
    report = corefit("topology", LINE, "-o", "nrt", "--dialect", "topology-aware").stdout
    assert "socket #1" in report
    again = corefit("topology", "-", "-o", "json", stdin=report)
    assert again.stdout == corefit("topology", LINE, "-o", "json").stdout


def test_topology_draws_the_holders_in_a_checkpoint(corefit, tmp_path):
    entries = {"uid-db": {"db": "1,9"}}
    state = {"policyName": "static", "defaultCpuSet": "0,2-8,10-15", "entries": entries}
    (tmp_path / "cpu_manager_state").write_text(json.dumps(state))
    assert "A uid-db: 1,9" in corefit("topology", LINE, "--state", tmp_path).stdout


def test_what_a_report_does_not_show_makes_answers_estimated(corefit, tmp_path):
    (source := tmp_path / "report.json").write_bytes(encoded(nri_plugins()))
    config = tmp_path / "kubelet.yaml"
    config.write_text(
        "kind: KubeletConfiguration\ncpuManagerPolicy: static\nreservedSystemCPUs: '0'"
    )
    assert "taken for a core" in corefit("topology", source).stderr
    args = "pin", "--machine", source, "--kubelet-config", config, "-f", "-", "-o", "json"
    result = corefit(*args, stdin=encoded(manifest("a", 2)))
    assert json.loads(result.stdout)["results"][0]["certainty"] == "estimated"


def test_a_name_that_the_api_server_would_refuse_is_refused(corefit):
    assert corefit("topology", LINE, "-o", "nrt", "--node-name", "Worker 1").exit_code == 2
