"""One scheduler extender, over HTTP."""

import ssl
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import aiohttp
import msgspec
from msgspec import Raw

from corefit import documents
from corefit.engine import Candidate, ExtenderConfig, TlsConfig
from corefit.errors import within
from corefit.kube.credentials import tls_context
from corefit.objects.pod import Pod
from corefit.scheduler.state import Documents

T = TypeVar("T")

_LONGEST_ANSWER = 1 << 28
_POINTS = 10  # an extender scores out of 10, and a plugin out of 100


class ExtenderError(Exception):
    pass


class Filtered(NamedTuple):
    passed: list[str]
    failed: dict[str, str]  # why, by node
    hopeless: set[str]  # where no preemption would help


class _ExtenderAnswer(msgspec.Struct, rename=lambda name: name.replace("_", "")):
    """Go reads keys in any case, so an answer's are lowered before it is read."""


class _NodeName(_ExtenderAnswer):
    name: str


class _NodeItem(_ExtenderAnswer):
    metadata: _NodeName


class _Nodes(_ExtenderAnswer):
    items: list[_NodeItem] = []


class _Outcome(_ExtenderAnswer):
    error: str = ""


class _Filtered(_Outcome):
    nodes: _Nodes | None = None
    node_names: list[str] | None = None
    failed_nodes: dict[str, str] = {}
    failed_and_unresolvable_nodes: dict[str, str] = {}


class _Priority(_ExtenderAnswer):
    host: str = ""
    score: int = 0


class _Victim(_ExtenderAnswer):
    uid: str


class _Victims(_ExtenderAnswer):
    pods: list[_Victim] = []
    num_pdb_violations: int = 0


class _Preempted(_ExtenderAnswer):
    node_name_to_meta_victims: dict[str, _Victims] = {}


class Extender:
    """Each call raises `ExtenderError` if the extender fails, or answers nonsense."""

    def __init__(
        self, settings: ExtenderConfig, session: aiohttp.ClientSession, known: Documents
    ) -> None:
        self.settings = settings
        self._session, self._known = session, known
        self._managed = {each.name for each in settings.managed_resources}
        with within(f"extender {settings.url_prefix}: tlsConfig"):
            self._tls = _tls(settings)

    def manages(self, pod: Pod) -> bool:
        containers = (*pod.spec.init_containers, *pod.spec.containers)
        named = (name for c in containers for name in (*c.resources.requests, *c.resources.limits))
        return not self._managed or not self._managed.isdisjoint(named)

    async def filter(self, pod: Pod, nodes: Sequence[str]) -> Filtered:
        answer = await self._call(self.settings.filter_verb, self._about(pod, nodes), _Filtered)
        passed = answer.node_names if self.settings.node_cache_capable else None
        if passed is None:
            passed = [each.metadata.name for each in answer.nodes.items] if answer.nodes else []
        if strangers := set(passed).difference(nodes):
            raise self._error(f"it passed node {min(strangers)}, which it was not asked about")
        hopeless = answer.failed_and_unresolvable_nodes
        return Filtered(list(dict.fromkeys(passed)), answer.failed_nodes | hopeless, set(hopeless))

    async def prioritize(self, pod: Pod, nodes: Sequence[str]) -> dict[str, int]:
        verb, weight = self.settings.prioritize_verb, self.settings.weight
        scores = await self._call(verb, self._about(pod, nodes), list[_Priority] | None)  # type: ignore[arg-type]
        if any(abs(each.score) >> 31 for each in scores or ()):
            raise self._error("a score is out of range")
        return {each.host: each.score * weight * _POINTS for each in scores or ()}

    async def preempt(
        self, pod: Pod, candidates: Sequence[Candidate], residents: Mapping[str, Mapping[str, Pod]]
    ) -> list[Candidate]:
        """`residents` holds the pods on each candidate's node, by UID."""
        brief = self.settings.node_cache_capable
        victims = {
            candidate.node: {
                "Pods": [{"UID": v.uid} if brief else self._document(v) for v in candidate.victims],
                "NumPDBViolations": candidate.violations,
            }
            for candidate in candidates
        }
        question = {
            "Pod": self._document(pod),
            "NodeNameToVictims": None if brief else victims,
            "NodeNameToMetaVictims": victims if brief else None,
        }
        answer = await self._call(self.settings.preempt_verb, question, _Preempted)
        kept = []
        for node, chosen in answer.node_name_to_meta_victims.items():
            uids = dict.fromkeys(each.uid for each in chosen.pods)
            if node not in victims or uids.keys() - residents[node].keys():
                raise self._error(f"it chose victims that are not to be had on node {node}")
            if pods := tuple(residents[node][uid] for uid in uids):
                kept.append(Candidate(node, pods, chosen.num_pdb_violations))
        return kept

    async def bind(self, pod: Pod) -> None:
        names = {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid}
        await self._call(self.settings.bind_verb, names | {"Node": pod.node}, _Outcome)

    def _about(self, pod: Pod, nodes: Sequence[str]) -> dict[str, object]:
        if self.settings.node_cache_capable:
            return {"Pod": self._document(pod), "Nodes": None, "NodeNames": nodes}
        items = [Raw(whole) for name in nodes if (whole := self._known.of_node.get(name))]
        listing = {"metadata": {}, "items": items}
        return {"Pod": self._document(pod), "Nodes": listing, "NodeNames": None}

    def _document(self, pod: Pod) -> Raw:
        if pod.key not in self._known.of_pod:
            raise self._error(f"pod {pod.key} has gone")
        return Raw(self._known.of_pod[pod.key])

    async def _call(self, verb: str, question: object, into: type[T]) -> T:
        settings, body = self.settings, bytearray()
        try:
            async with self._session.post(
                f"{settings.url_prefix.rstrip('/')}/{verb}",
                data=msgspec.json.encode(question),
                headers={"Content-Type": "application/json"},
                timeout=aiohttp.ClientTimeout(total=settings.http_timeout),
                ssl=self._tls,
                server_hostname=(settings.tls_config and settings.tls_config.server_name) or None,
                allow_redirects=False,
            ) as response:
                if response.status != 200:
                    raise self._error(f"{verb} gave status {response.status}")
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > _LONGEST_ANSWER:
                        raise self._error(f"{verb} gave over {_LONGEST_ANSWER >> 20} MiB")
            answer = msgspec.convert(_lowered(msgspec.json.decode(body)), into)
        except (aiohttp.ClientError, OSError, ValueError, RecursionError) as error:
            raise self._error(f"{verb}: {str(error) or 'timed out'}") from None
        if isinstance(answer, _Outcome) and answer.error:
            raise self._error(answer.error)
        return answer

    def _error(self, what: str) -> ExtenderError:
        return ExtenderError(f"extender {self.settings.url_prefix}: {what}")


def _lowered(value: Any, depth: int = 4) -> Any:
    """Lower keys and drop nulls, as deep as answers are read. Nodes' names are lower already."""
    if depth and isinstance(value, dict):
        return {k.lower(): _lowered(v, depth - 1) for k, v in value.items() if v is not None}
    return [_lowered(each, depth) for each in value] if isinstance(value, list) else value


def _tls(settings: ExtenderConfig) -> ssl.SSLContext:
    def pem(data: bytes, path: str) -> bytes:
        with within(path):
            return data or (documents.read_bytes(path) if path else b"")

    given = settings.tls_config or TlsConfig()
    ca = pem(given.ca_data, given.ca_file)
    certificate, key = pem(given.cert_data, given.cert_file), pem(given.key_data, given.key_file)
    # As in kube-scheduler, enableHTTPS without an authority turns checking off.
    unchecked = given.insecure or (settings.enable_https and not ca)
    return tls_context(ca, certificate, key, verify=not unchecked)
