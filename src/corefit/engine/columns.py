"""NumPy columns, a row to a host. Each is made when first asked for, and catches up when read."""

from collections.abc import Callable, Hashable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from corefit.engine.bounded import Log, Memo
from corefit.engine.host import ABSENT, Host
from corefit.objects.selectors import NodeTerm, Requirement, Selector

T = TypeVar("T")
Ints: TypeAlias = NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = Ints | slice

ALL = slice(None)


class Column:
    """A number for each row or, with a `dtype` of several, that many columns side by side."""

    def __init__(
        self, hosts: list[Host], log: Log, read: Callable[[Host], Any], dtype: DTypeLike = np.int64
    ) -> None:
        self._hosts, self._log, self._read, self._dtype = hosts, log, read, dtype
        self._seen: int | None = None
        self._values: NDArray[Any] = np.zeros(0, dtype)

    @property
    def values(self) -> NDArray[Any]:
        if self._seen != self._log.end or len(self._values) != len(self._hosts):
            self._catch_up(self._log.since(self._seen, len(self._hosts)))
        return self._values

    def _catch_up(self, changed: list[int] | None) -> None:
        hosts, kept = self._hosts, 0 if changed is None else len(self._values)
        if kept < len(hosts):
            more = np.fromiter(map(self._read, hosts[kept:]), self._dtype, len(hosts) - kept)
            self._values = np.asfortranarray(np.concatenate([self._values[:kept], more]))
        for row in changed or ():
            self._values[row] = self._read(hosts[row])
        self._seen = self._log.end


class Facet(Column):
    """A column of any values, each given a number. None is 0."""

    def __init__(self, hosts: list[Host], log: Log, read: Callable[[Host], Hashable]) -> None:
        codes: dict[Any, int] = {None: 0}
        super().__init__(hosts, log, lambda host: codes.setdefault(read(host), len(codes)))
        self.codes = codes

    def _catch_up(self, changed: list[int] | None) -> None:
        if changed is None or len(self.codes) > 2 * len(self._hosts):  # shed values long gone
            self.codes.clear()
            self.codes[None] = 0
            changed = None
        super()._catch_up(changed)

    def map(self, judge: Callable[[Any], int], dtype: type = np.int64) -> NDArray[Any]:
        """Judge each distinct value once, and give each row the result for its own."""
        values = self.values
        return np.take(np.array([judge(value) for value in self.codes], dtype), values)

    def admitted(self, requirement: Requirement) -> Mask:
        if requirement.operator not in ("In", "NotIn"):
            return self.map(requirement.admits, np.bool_)
        values = self.values
        named = np.zeros(len(self.codes), bool)
        named[[self.codes[each] for each in requirement.values if each in self.codes]] = True
        return np.take(named if requirement.operator == "In" else ~named, values)


class Columns:
    def __init__(self, hosts: list[Host], log: Log) -> None:
        self._hosts, self._log = hosts, log
        self._node_log = Log()
        self._columns = Memo(256)
        self._derived = Memo(512)

    def node_changed(self, row: int) -> None:
        self._node_log.append(row)
        self._derived.clear()

    def of_hosts(
        self, name: Hashable, read: Callable[[Host], Any], dtype: DTypeLike = np.int64
    ) -> Column:
        """A number that may change whenever a pod comes or goes."""
        return self._columns.recall(name, lambda: Column(self._hosts, self._log, read, dtype))

    def of_nodes(self, name: Hashable, read: Callable[[Host], Hashable]) -> Facet:
        """A value that changes only with the Node object."""
        return self._columns.recall(name, lambda: Facet(self._hosts, self._node_log, read))

    def derived(self, name: Hashable, compute: Callable[[], T]) -> T:
        """Anything computed from Node objects alone, shared until one of them changes."""
        return self._derived.recall(name, compute)

    @property
    def absent(self) -> Mask:
        def compute() -> Mask:
            return self.of_nodes("absent", lambda host: host.node is ABSENT or None).values > 0

        return self.derived("absent", compute)

    @property
    def present(self) -> Mask:
        return self.derived("present", lambda: ~self.absent)

    @property
    def by_name(self) -> Ints | None:
        """The rows in order of name, or None if that is their order already."""

        def compute() -> Ints | None:
            names = [host.name for host in self._hosts]
            order = np.array(sorted(range(len(names)), key=names.__getitem__), np.intp)
            return order if (np.diff(order) < 0).any() else None

        return self.derived("by name", compute)

    def first_highest(self, values: Ints) -> int:
        """The row of the highest value. Ties go to the first name, so that runs repeat."""
        order = self.by_name
        return int(values.argmax() if order is None else order[values[order].argmax()])

    def label(self, key: str) -> Facet:
        return self.of_nodes(("label", key), lambda host: host.node.labels.get(key))

    def with_labels(self, selector: Selector) -> Mask:
        matching = self.present
        for requirement in selector:
            matching = matching & self.label(requirement.key).admitted(requirement)
        return matching

    def matching(self, terms: tuple[NodeTerm, ...]) -> Mask:
        """The nodes that match any of the terms."""

        def compute() -> Mask:
            found = np.zeros(len(self._hosts), bool)
            for term in terms:
                if term.match_expressions or term.match_fields:
                    matching = self.with_labels(term.match_expressions)
                    for requirement in term.match_fields:
                        names = self.of_nodes("name", lambda host: host.name)
                        matching = matching & names.admitted(requirement)
                    found |= matching
            return found

        return self.derived(terms, compute)
