"""One engine for several scheduler names."""

from collections.abc import Mapping

from corefit.engine.core import Engine
from corefit.engine.profile import Profile
from corefit.engine.rules import RULES
from corefit.engine.shapes import Shapes


class Profiled(Engine):
    """The profiles share one cluster. Each has its own rules and shapes."""

    def __init__(self, profiles: Mapping[str, Profile]) -> None:
        (first, profile), *others = profiles.items()
        super().__init__(profile)
        self.judges = {first: (profile, self.rules, self.shapes)}
        for name, profile in others:
            rules = {rule.name: rule(self.cluster, profile) for rule in RULES}
            shapes = Shapes(self.cluster, list(rules.values()), profile, True)
            shapes.stats = self.shapes.stats
            self.judges[name] = profile, rules, shapes

    def use(self, name: str) -> None:
        self.profile, self.rules, self.shapes = self.judges[name]
