"""Files that people give us by mistake, each named for what it is and with what to do instead."""

import re

from corefit.errors import InputError

_UNPACK = "unpack it first"
_AS_TEXT = "save the YAML or JSON as plain text"
_AS_YAML = "use `kubectl get ... -o yaml`"
_BINARY = (
    (rb"\x1f\x8b", "compressed with gzip", f"{_UNPACK}, or pipe it in from `zcat`"),
    (rb"BZh[1-9]1AY", "compressed with bzip2", f"{_UNPACK}, or pipe it in from `bzcat`"),
    (rb"\xfd7zXZ", "compressed with xz", f"{_UNPACK}, or pipe it in from `xzcat`"),
    (rb"\x28\xb5\x2f\xfd", "compressed with zstd", f"{_UNPACK}, or pipe it in from `zstdcat`"),
    (rb"PK\x03\x04.*(?:\[Content_Types\]|opendocument)", "an office document", _AS_TEXT),
    (rb"PK\x03\x04|7z\xbc\xaf", "a zip archive", _UNPACK),
    (rb".{257}ustar[\0 ]", "a tar archive", _UNPACK),
    (rb"%PDF-", "a PDF", _AS_TEXT),
    (rb"\{\\rtf", "rich text", _AS_TEXT),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "a picture", _AS_TEXT),
    (rb"k8s\0", "an object in Kubernetes' binary encoding", _AS_YAML),
    (rb".{16}\xed\xda\x0c\xed", "a snapshot of etcd", _AS_YAML),
    (rb"\x7fELF", "a program", "check the path"),
)
# These are tried on the first line that is not a comment. None can start a document of ours.
_TEXT = (
    (
        r"(?:(?:Release \"|Pulled: |Digest: ).*\n)*NAME: .*\nLAST DEPLOYED: ",
        "the output of `helm install` or `helm upgrade`",
        "use `helm template`, or `helm get manifest`",
    ),
    (
        r"\w+\.go:\d+: .*\[debug\]|USER-SUPPLIED VALUES:|level=DEBUG ",
        "Helm's account of a release",
        "use `helm template` without --debug, or `helm get manifest`",
    ),
    (r"Name: +\S+\n(?:Namespace|Roles|Labels): ", "the output of `kubectl describe`", _AS_YAML),
    (r"(?:NAMESPACE +)?(?:NAME|LAST SEEN) {2,}[A-Z]", "one of kubectl's tables", _AS_YAML),
    (
        r"[\w.]+/[^\s:]+(?: (?:created|configured|unchanged).*)?\n(?![ \t])",
        "kubectl's list of names",
        "add `-o yaml`",
    ),
    (
        r"No resources found|Error from server|[Ee]rror: |Unable to connect|The connection to the",
        "an error message, saved in place of a command's output",
        "run that command again, and read what it says",
    ),
    (
        r"[IWE]\d{4} \d\d:\d\d:\d\d|(?:Warning|WARNING): |\w+\.go:\d+: ",
        "a log, or output that starts with a warning",
        "save only the standard output of the command",
    ),
    (
        r"(?:\S*[$%] |\S+@\S+[$#] |\[.*\][$#] |PS .*> )?(?:kubectl|oc|helm|kustomize|cat) [\w<-]",
        "a command, or a terminal session",
        "keep only the YAML or JSON",
    ),
    (r"diff -|--- \S+.*\n\+\+\+ ", "a diff", "give the changed manifests whole"),
    (r"(?i:<!doctype html|<html)", "a web page", "download the raw file"),
    (r"version https://git-lfs", "a pointer of Git LFS", "run `git lfs pull`"),
    (
        r"(?:resource|module|provider|variable|data) \"|(?:terraform|locals) \{",
        "Terraform's configuration",
        "give the Kubernetes objects that it makes",
    ),
    (
        r"Architecture: +\S+\n|CPU +NODE |available: \d+ nodes",
        "a machine",
        "give it with --machine",
    ),
    (r"local \w+ = ", "Jsonnet", "render it first, with `jsonnet` or `tk show`"),
    (r"KUBELET_\w+=", "a kubelet's flags", "give it with --kubelet-config"),
    (r"\x1b\[", "text with a terminal's colours in it", "save it again without them"),
)
_COMMENTS = re.compile(r"(?:\s*#.*\n)*\s*")
_HEAD_BYTES = 4096


def refuse_binary(data: bytes) -> None:
    head = data[:_HEAD_BYTES]
    for signature, what, remedy in _BINARY:
        if re.match(signature, head, re.DOTALL):
            raise InputError(f"this is {what}; {remedy}")


def refuse_text(data: bytes) -> None:
    """`data` is UTF-8 that is about to be read as YAML."""
    head = data[:_HEAD_BYTES].decode(errors="replace").replace("\r\n", "\n") + "\n"
    head = _COMMENTS.sub("", head, count=1)
    if head.startswith(("apiVersion:", "kind:", "---\n", "- ")):
        return  # Nearly every file starts so, and is spared the compiling of these patterns.
    for signature, what, remedy in _TEXT:
        if re.match(signature, head):
            raise InputError(f"this is {what}; {remedy}")
