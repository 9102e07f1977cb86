"""The kubectl commands that carry moves out.

A controller replaces an evicted pod at once, and the replacement could take the room back. So each
node that the waiting pods need gets a taint that only they tolerate, until they are bound. That
includes a node that has room already, since a gang holds none of it until all of the gang fits.
"""

import json
import shlex
from collections.abc import Iterator, Sequence

from corefit.kube.resources import PODS
from corefit.objects.pod import Pod

TAINT = "corefit.dev/defrag"
_PATIENCE = "--timeout=10m"


def kubectl_commands(evicted: Sequence[Pod], helped: Sequence[Pod]) -> Iterator[str]:
    """`helped` are the waiting pods that exist in the cluster, each as it will be once bound."""
    nodes = sorted({pod.node for pod in helped})
    for pod in helped:
        if not any(each.key == TAINT for each in pod.spec.tolerations):
            yield _kubectl("patch", "pod", *_named(pod), "--type=json", "-p", _tolerate(pod))
    if nodes:
        yield _kubectl("taint", "node", *nodes, f"{TAINT}:NoSchedule", "--overwrite")
    yield from map(_evict, evicted)
    for pod in helped:
        yield _kubectl("wait", "pod", *_named(pod), "--for=condition=PodScheduled", _PATIENCE)
    if nodes:
        yield _kubectl("taint", "node", *nodes, f"{TAINT}-")


def _evict(pod: Pod) -> str:
    """Unlike a deletion, an eviction keeps to disruption budgets. The UID spares a namesake."""
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
    if pod.uid:
        body["deleteOptions"] = {"preconditions": {"uid": pod.uid}}
    path = PODS.path(pod.namespace, pod.name, "eviction")
    return f"echo {shlex.quote(_json(body))} | {_kubectl('create', '--raw', path, '-f', '-')}"


def _tolerate(pod: Pod) -> str:
    toleration = {"key": TAINT, "operator": "Exists"}
    if not pod.spec.tolerations:  # A patch cannot add to a list that is absent.
        return _json([{"op": "add", "path": "/spec/tolerations", "value": [toleration]}])
    return _json([{"op": "add", "path": "/spec/tolerations/-", "value": toleration}])


def _named(pod: Pod) -> tuple[str, ...]:
    return pod.name, "-n", pod.namespace


def _kubectl(*words: str) -> str:
    return shlex.join(("kubectl", *words))


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
