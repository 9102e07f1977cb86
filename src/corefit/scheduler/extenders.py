"""The extenders that manage one pod, asked as kube-scheduler asks them."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from corefit.engine import Candidate, harm
from corefit.objects.pod import Pod
from corefit.scheduler.extender import Extender, ExtenderError, Filtered

log = logging.getLogger(__name__)


class Extenders:
    def __init__(self, extenders: Iterable[Extender], pod: Pod) -> None:
        self.members = [each for each in extenders if each.manages(pod)]
        self._pod = pod

    async def filter(self, nodes: list[str]) -> Filtered:
        """One after another, each about the nodes that the last let through."""
        failed: dict[str, str] = {}
        hopeless: set[str] = set()
        for each in self.members:
            if nodes and each.settings.filter_verb:
                with _excused(each.settings.ignorable):
                    answer = await each.filter(self._pod, nodes)
                    for node in set(nodes).difference(answer.passed):
                        failed[node] = answer.failed.get(node, "")
                    nodes, hopeless = answer.passed, hopeless | answer.hopeless
        return Filtered(nodes, failed, hopeless)

    async def prioritize(self, nodes: Sequence[str]) -> Mapping[str, int]:
        """All at once. A failure only costs the pod that extender's scores."""
        bonus: Counter[str] = Counter()

        async def ask(extender: Extender) -> None:
            with _excused(True):
                bonus.update(await extender.prioritize(self._pod, nodes))

        if len(nodes) > 1:
            await asyncio.gather(*(ask(e) for e in self.members if e.settings.prioritize_verb))
        return bonus

    async def preempt(
        self, candidates: list[Candidate], residents: Mapping[str, Mapping[str, Pod]]
    ) -> list[Candidate]:
        for each in self.members:
            if candidates and each.settings.preempt_verb:
                with _excused(each.settings.ignorable):
                    candidates = await each.preempt(self._pod, candidates, residents)
        return sorted(candidates, key=harm)

    async def bind(self) -> bool:
        """False leaves the bind to us."""
        for each in self.members:
            if each.settings.bind_verb:
                with _excused(each.settings.ignorable):
                    await each.bind(self._pod)
                    return True
        return False


@contextmanager
def _excused(ignorable: bool) -> Iterator[None]:
    try:
        yield
    except ExtenderError as error:
        if not ignorable:
            raise
        log.warning("going on without %s", error)
