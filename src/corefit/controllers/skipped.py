"""What might run pods, and is not planned."""

from collections.abc import Iterable, Iterator

import msgspec

from corefit.objects.wording import some_of

_HOOKS_OF_A_RELEASE = {"pre-install", "post-install", "pre-upgrade", "post-upgrade"}
_NOT_IN_A_RELEASE = "which an install or upgrade does not run"


class Skipped(msgspec.Struct, frozen=True):
    kind: str
    name: str  # namespace/name, or the name alone for a kind that has no namespaces
    reason: str

    @property
    def is_idle_hook(self) -> bool:
        """A release never runs it, so its absence from a plan hides nothing."""
        return self.reason.endswith(_NOT_IN_A_RELEASE)


def idle_hook(hook: str) -> str:
    """Why an object with this `helm.sh/hook` is no part of installing its chart, if it is not."""
    runs = not hook or _HOOKS_OF_A_RELEASE & {each.strip() for each in hook.split(",")}
    return "" if runs else f"it is a Helm {hook} hook, {_NOT_IN_A_RELEASE}"


def notes_on(skipped: Iterable[Skipped]) -> Iterator[str]:
    """One note for each kind and reason, so that a large dump does not drown the answer."""
    alike: dict[tuple[str, str], list[str]] = {}
    for each in skipped:
        alike.setdefault((each.kind, each.reason), []).append(each.name)
    for (kind, reason), names in alike.items():
        yield f"not planned: {kind} {some_of(names)}: {reason}"
