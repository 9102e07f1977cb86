"""A pod that asks for something that we cannot judge stays pending."""

from collections.abc import Iterator

from corefit.engine.checks import Check, Rule, Veto
from corefit.objects.pod import Pod


class Unjudged(Rule):
    name = "Unjudged"

    def checks(self, pod: Pod) -> Iterator[Check]:
        if pod.spec.unjudged:
            yield Veto(f"corefit cannot judge {'; '.join(pod.spec.unjudged)}")
        if pod.spec.resource_claims:
            yield Veto("corefit cannot judge resource claims (spec.resourceClaims)")
