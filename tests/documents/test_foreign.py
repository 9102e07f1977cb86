import bz2
import gzip
import lzma

import pytest

from corefit import documents
from corefit.errors import InputError

POD = b"apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n"
HELM = "NAME: db\nLAST DEPLOYED: Mon Jan  6\nNAMESPACE: default\nHOOKS:\n---\nkind: Pod\n"
DUMP = "apiVersion: v1\nitems:\n- kind: Pod\n  spec:\n    image: "


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gzip.compress(POD), "gzip; .*zcat"),
        (bz2.compress(POD), "bzip2"),
        (lzma.compress(POD), "xz"),
        (b"PK\x03\x04\x14\x00", "a zip archive"),
        (b"pod.yaml".ljust(257, b"\0") + b"ustar\0".ljust(255, b"\0"), "a tar archive"),
        (b"{\\rtf1\\ansi kind: Pod}", "rich text"),
        (b"k8s\0\n\tv1", "binary encoding"),
        (HELM, "helm install.*helm template"),
        (f'Release "db" has been upgraded. Happy Helming!\n{HELM}', "helm template"),
        (HELM.replace("\n", "\r\n").encode("utf-16"), "helm template"),
        ("install.go:214: [debug] Original chart version", "without --debug"),
        ("Name:         web\nNamespace:    shop\nPriority: 0", "kubectl describe.*-o yaml"),
        ("NAME    READY   STATUS\nweb-0   1/1     Running", "kubectl's tables"),
        ("deployment.apps/web created (dry run)\nservice/web created (dry run)", "list of names"),
        ("Error from server (Forbidden): pods is forbidden: User", "an error message"),
        ("Warning: v1 Endpoints is deprecated\napiVersion: v1", "starts with a warning"),
        ("coalesce.go:286: warning: cannot overwrite table\n---\na: b", "starts with a warning"),
        ("local k = import 'k.libsonnet';\n{a: k.b}", "Jsonnet"),
        ("me@box:~$ kubectl get pod -o yaml\napiVersion: v1", "terminal session"),
        ("diff -u -N /tmp/LIVE/a /tmp/MERGED/a\n--- /tmp/LIVE/a", "a diff"),
        ("\n\n<!DOCTYPE html>\n<html lang=en>", "a web page"),
        ('# main.tf\nresource "kubernetes_pod" "a" {\n}', "Terraform"),
        ("Architecture:   x86_64\nCPU(s):  4", "--machine"),
        (DUMP + '"ngi', "cut off"),
        (DUMP + "nginx\n    por", "cut off"),
        ('{"apiVersion": "v1", "items": [{"kind": "Po', "cut off"),
        ("    image: nginx\n- kind: Pod\nkind: List\n", "whose start is missing"),
    ],
    ids=lambda value: "",
)
def test_each_is_named_with_what_to_do(data, message):
    with pytest.raises(InputError, match=message):
        documents.split(data.encode() if isinstance(data, str) else data)


@pytest.mark.parametrize(
    "text", ["name: web\nnamespace: a", "example.com/a:\nb: 1", "data: x", "# $ kubectl get\na: 1"]
)
def test_yaml_that_only_looks_like_one_is_read(text):
    assert len(documents.split(text.encode())) == 1
