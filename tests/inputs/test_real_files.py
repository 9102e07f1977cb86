"""Files as people have them give the answer that clean ones give, or say what to change."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.hardware.samples import GROUPS, groups, lscpu

EXAMPLES = Path(__file__).parents[2] / "examples"
MACHINE = "--machine", "package:2 numa:1 l3:2 core:4 pu:2", "--nodes", 1
CLEAN = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: main
        image: web
        resources:
          requests: {cpu: "2", memory: 1Gi}
          limits: {cpu: "2", memory: 1Gi}
      - name: proxy
        image: proxy
        resources:
          limits: {cpu: 500m, memory: 1Gi}
"""
MESSY = """\
---
# Source: web/templates/disabled.yaml
---
apiVersion: v1
kind: ConfigMap
data: {rule: "{{ $labels.pod }} is down", since: 2025-01-01, on: off}
---

apiVersion: apps/v1
kind: Deployment
metadata: {name: web, creationTimestamp: null, namespace: null, annotations: {sign: =}}
spec:
  replicas: 2  # one a socket
  strategy: {}
  selector:
    matchLabels: &labels {app: web}
  template:
    metadata:
      labels: *labels
    spec:
      nodeSelector:
      tolerations: ~
      containers:
      - name: main
        image: web
        args: [=, <<, 1:30]
        resources:
          requests: &size {cpu: 2, memory: 1.073741824e+09}
          limits: *size
      - name: proxy
        image: proxy
        ports: null
        resources:
          requests:
          limits: {<<: *size, cpu: 0.5}
status: {}
---
"""
AS_JSON = json.dumps(yaml.safe_load(CLEAN), indent=4)


@pytest.fixture
def plan(corefit):
    def run(data):
        result = corefit("plan", "-f", "-", *MACHINE, "-o", "json", stdin=data)
        assert result.exit_code == 0, result.stderr
        return [(each["pod"], each["cpus"]) for each in json.loads(result.stdout)["results"]]

    return run


def from_windows(text, encoding="utf-16"):
    return text.replace("\n", "\r\n").encode(encoding)


ANSWER = [("default/web-0", {"main": "1,17"}), ("default/web-1", {"main": "2,18"})]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [CLEAN, MESSY, AS_JSON], ids=["clean", "messy", "JSON"])
def test_manifests(plan, text, encoding):
    assert plan(from_windows(text, encoding)) == ANSWER


def test_pools_and_the_files_that_they_name(corefit, tmp_path):
    for file in EXAMPLES.glob("*.yaml"):
        (tmp_path / file.name).write_bytes(from_windows(file.read_text()))
    clean, saved = (
        corefit("plan", "-f", folder / "shop.yaml", "--pools", folder / "pools.yaml", "-o", "json")
        for folder in (EXAMPLES, tmp_path)
    )
    assert json.loads(saved.stdout)["results"] == json.loads(clean.stdout)["results"] != []


def output_of(*words):
    return subprocess.run(words, check=True, capture_output=True).stdout


@pytest.mark.cluster
def test_what_helm_renders(plan, tmp_path):
    (tmp_path / "templates").mkdir()
    files = {
        "Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}",
        "values.yaml": "{memory: 1073741824, priority: 1000000}",  # which it prints as floats
        "templates/web.yaml": CLEAN.replace(" 1Gi}", " {{ .Values.memory }} }"),
        "templates/off.yaml": "{{ if .Values.extra }}kind: Pod{{ end }}\n# nothing",
        "templates/class.yaml": "kind: PriorityClass\nmetadata: {name: a}\n"
        "value: {{ .Values.priority }}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert plan(output_of("helm", "template", tmp_path)) == ANSWER


@pytest.mark.cluster
def test_what_kubectl_and_kustomize_write(plan, tmp_path):
    (tmp_path / "web.yaml").write_text(CLEAN.replace("replicas: 2", "replicas: 9"))
    (tmp_path / "kustomization.yaml").write_text(
        "resources: [web.yaml]\nreplicas: [{name: web, count: 2}]\ncommonAnnotations: {sign: '='}"
    )
    (tmp_path / "built").write_bytes(built := output_of("kubectl", "kustomize", tmp_path))
    assert plan(built) == ANSWER
    for form in "yaml", "json":
        words = "kubectl", "label", "--local", "-f", tmp_path / "built", "a=b", "-o", form
        assert plan(output_of(*words)) == ANSWER


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("CPU NODE SOCKET CORE L1d:L1i:L2:L3", "{cpu} {socket} {socket} {core} 0:0:0:{socket}"),
        (
            "$ lscpu -e\nCPU NODE SOCKET CORE L1d:L1i:L2:L3 ONLINE MAXMHZ SCALMHZ%",
            "{cpu} {socket} {socket} {core} 0:0:0:{socket} ja 3500,0000 4{cpu}%",
        ),
        ("L3\N{NO-BREAK SPACE}CORE SOCKET NODE CPU", "{socket} {local} {socket} {socket} {cpu}"),
        ("# Node,Socket,Core,CPU,L1d:L1i:L2:L3", "{socket},{socket},{core},{cpu},0:0:0:{socket}"),
    ],
)
def test_lscpu(corefit, header, row):
    result = corefit("topology", "-", "-o", "json", stdin=from_windows(lscpu(header, row)))
    assert (groups(json.loads(result.stdout)), result.stderr) == (GROUPS, "")


def test_lscpu_json_with_decimal_commas(corefit):
    row = '{{"cpu": {cpu}, "core": {core}, "socket": {socket}, "maxmhz": 3500,0000}},'
    text = lscpu('{"cpus": [', row).rstrip(",\n") + "]}"
    result = corefit("topology", "-", "-o", "json", stdin=text)
    assert json.loads(result.stdout)["cores"] == GROUPS["cores"]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (
            "500m, memory: 1Gi",
            "500m, memory: 1GB",
            "Deployment web: spec.template: spec.containers[1].resources.limits.memory: '1GB' is "
            "not a quantity: write Gi for powers of 1024, or G for powers of 1000",
        ),
        (
            'requests: {cpu: "2"',
            "requests: {cpu: 3",
            "Deployment web: spec.template: spec.containers[0].resources.requests.cpu: 3 is above "
            "the limit of 2; lower the request or raise the limit",
        ),
        (
            "      labels:",
            "      annotations: {corefit.dev/require: cache}\n      labels:",
            "Deployment web: spec.template: metadata.annotations[corefit.dev/require]: 'cache' is "
            "not one of l3, numa, socket",
        ),
        (
            "replicas: 2",
            "replicas: {{ .Values.replicas }}",
            "line 6: this is a template; render it first, with `helm template`",
        ),
        (
            CLEAN,
            CLEAN + CLEAN,
            "line 24: malformed YAML: a second `kind`; put a line of --- between two objects",
        ),
    ],
    ids=["unit", "request", "annotation", "template", "joined"],
)
def test_a_wrong_file_gets_the_cause_and_the_fix(corefit, tmp_path, right, wrong, message):
    (file := tmp_path / "web.yaml").write_text(CLEAN.replace(right, wrong))
    result = corefit("plan", "-f", file, *MACHINE)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr == f"corefit: {file}: {message}\n"


def test_a_unit_that_is_valid_but_not_meant_gets_a_note(corefit):
    result = corefit("plan", "-f", "-", *MACHINE, stdin=CLEAN.replace("1Gi", "512m"))
    note = "Deployment default/web: memory: 512m is thousandths of a byte; write 512Mi"
    assert (result.exit_code, result.stderr.count(note)) == (0, 1)


def test_no_nodes_at_all(corefit):
    result = corefit("plan", "-f", "-", stdin=CLEAN)
    assert result.exit_code == 2
    assert "no nodes" in result.stderr and "--nodes N" in result.stderr


def test_a_real_clusters_dump(corefit, shared):
    dump = [f"-f{shared}/objects/cluster-small-{kind}.yaml" for kind in ("nodes", "pods")]
    machine = shared / "machines/epyc-7402-2s-8gpu.xml"
    result = corefit("plan", *dump, "-f-", "--machine", machine, "-o", "json", stdin=CLEAN)
    found = json.loads(result.stdout)["results"]
    assert [(each["pod"], each["certainty"]) for each in found] == [
        (pod, "estimated") for pod, _ in ANSWER
    ]
