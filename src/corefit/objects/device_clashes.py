"""The API server lets two claims hold one device, so whoever reads them has to notice."""

from corefit.objects.resource_claims import ResourceClaim


class Clashes:
    def __init__(self) -> None:
        self.devices: set[tuple[str, str, str]] = set()  # those that are held twice
        self._held: dict[str, list[tuple[str, str, str]]] = {}  # by claim
        self._holders: dict[tuple[str, str, str], list[str]] = {}

    def update(self, key: str, claim: ResourceClaim | None) -> list[str]:
        """Describes each clash that is new."""
        results = claim.allocation.devices.results if claim and claim.allocation else ()
        new = [each.id for each in results if not (each.admin_access or each.share_id)]
        old = self._held.pop(key, [])
        if new:
            self._held[key] = new
        if new == old:
            return []
        for device in old:
            self._holders[device].remove(key)
            if len(self._holders[device]) < 2:
                self.devices.discard(device)
            if not self._holders[device]:
                del self._holders[device]
        found = []
        for device in new:
            (holders := self._holders.setdefault(device, [])).append(key)
            if len(holders) > 1:
                self.devices.add(device)
                found.append(f"device {'/'.join(device)} is held by both {holders[0]} and {key}")
        return found
