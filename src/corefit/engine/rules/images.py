"""Prefer nodes that already have the pod's images, the more so for images that many have."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from corefit.engine.checks import MAX_SCORE, Check, Even, LocalScore, Rule
from corefit.engine.cluster import Cluster
from corefit.engine.columns import Ints, Rows
from corefit.engine.host import Host
from corefit.engine.profile import Profile
from corefit.objects.node import Node
from corefit.objects.pod import Pod

# Below the first, images score nothing; at the second, for each container, they score in full.
_LEAST, _MOST = 23 << 20, 1000 << 20


class ImageLocality(Rule):
    name = "ImageLocality"
    weight = 1

    def __init__(self, cluster: Cluster, profile: Profile) -> None:
        super().__init__(cluster, profile)
        self._sizes: defaultdict[str, dict[int, int]] = defaultdict(dict)  # by image, then row
        cluster.on_node.append(self._index)

    def _index(self, host: Host, old: Node) -> None:
        for name in {name for image in old.images for name in image.names}:
            del self._sizes[name][host.row]
            if not self._sizes[name]:
                del self._sizes[name]
        for image in host.node.images:
            for name in image.names:
                self._sizes[name][host.row] = image.size_bytes

    def checks(self, pod: Pod) -> Iterator[Check]:
        containers = pod.spec.init_containers + pod.spec.containers
        names = tuple(name for each in containers if (name := _tagged(each.image)) in self._sizes)
        key = (self.name, names, len(containers))
        yield self.columns.derived(key, lambda: self._score(*key[1:])) if names else Even(0)

    def _score(self, names: tuple[str, ...], containers: int) -> "_Present":
        hosts, nodes = self.cluster.hosts, np.count_nonzero(self.columns.present)
        held, most = np.zeros(len(hosts), np.int64), _MOST * containers
        for sizes in map(self._sizes.__getitem__, names):
            # Should nodes disagree on its size, kube-scheduler believes the first that it listed.
            size = sizes[min(sizes, key=lambda row: hosts[row].name)]
            held[list(sizes)] += min(most, int(size * (len(sizes) / nodes)))
        return _Present(MAX_SCORE * (held.clip(_LEAST, most) - _LEAST) // (most - _LEAST))


class _Present(LocalScore):
    def __init__(self, points: Ints) -> None:
        self._points = points

    def points(self, feasible: Rows) -> Ints:
        return self._points[feasible]

    def points_on(self, host: Host) -> int:
        return int(self._points[host.row])


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
