"""A pod that asks for something that we cannot judge stays pending."""

from collections.abc import Hashable, Iterator

from corefit.engine.framework.rule import Check, Rule, Veto
from corefit.objects.pod import Pod


class Unjudged(Rule):
    name = "Unjudged"

    def key(self, pod: Pod) -> Hashable:
        return pod.spec if pod.spec.unjudged or pod.spec.resource_claims else None

    def checks(self, pod: Pod) -> Iterator[Check]:
        if pod.spec.unjudged:
            yield Veto(f"corefit cannot judge {'; '.join(pod.spec.unjudged)}")
        if pod.spec.resource_claims:
            yield Veto("corefit cannot judge resource claims (spec.resourceClaims)")
