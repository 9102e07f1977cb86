"""A cluster's capacity, for a person."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from corefit.cli import markdown
from corefit.cli.output import counted, printable
from corefit.cli.tables import ROWS, numbers, table
from corefit.planner.capacity import Capacity, WorkloadCapacity

_NOTHING = "Nothing is pending. Add a workload with -f to see how many replicas fit."
_TITLES = "Workload", "Pending", "Fits", "Ideal", "Scattered", "Limited by"


def show(capacity: Capacity) -> RenderableType:
    if not capacity.results:
        return Text(_NOTHING)
    lines = [Text(line, "dim") for line in _key(capacity)]
    return Group(_table(capacity.results), "", *lines, "", *_together(capacity))


def in_markdown(capacity: Capacity) -> Iterator[str]:
    if not capacity.results:
        yield _NOTHING
        return
    headline, *pools = (line.plain for line in _together(capacity))
    yield markdown.strong(headline)
    yield markdown.section("Nodes to add", pools)
    yield markdown.table(_TITLES, list(map(_cells, _tightest_first(capacity.results))))
    yield " ".join(_key(capacity))


def _key(capacity: Capacity) -> Iterator[str]:
    yield "FITS counts more replicas, were that workload the only one to grow."
    if any(result.scattered_cpus for result in capacity.results):
        yield "SCATTERED counts the CPUs then free, but in pieces too small for a replica."


def _table(results: list[WorkloadCapacity]) -> Table:
    first, *counts, last = map(str.upper, _TITLES)
    shown = table(first, *numbers(*counts), last, left_out=len(results) - ROWS)
    for each in _tightest_first(results)[:ROWS] if len(results) > ROWS else results:
        name, pending, fits, *rest = map(printable, _cells(each))
        shown.add_row(name, pending, Text(fits, "red" if each.fits < each.pending else ""), *rest)
    return shown


def _tightest_first(results: list[WorkloadCapacity]) -> list[WorkloadCapacity]:
    return sorted(results, key=lambda each: each.fits / each.pending)


def _cells(each: WorkloadCapacity) -> list[str]:
    return [
        each.workload,
        f"{each.pending:,}",
        f"{each.fits:,}" + "+" * (each.limited_by is None),
        "-" if each.ideal is None else f"{each.ideal:,}",
        f"{each.scattered_cpus:,}",
        each.limited_by or "(counting stopped here)",
    ]


def _together(capacity: Capacity) -> Iterator[Text]:
    pods = counted(sum(result.pending for result in capacity.results), "pending pod")
    if capacity.fit:
        yield Text(f"There is room for the {pods}, with no more nodes.", "bold")
        return
    yield Text(f"There is too little room for the {pods}.", "bold")
    for each in capacity.pools:
        if each.add is None:
            advice = f"no number of nodes helps: {each.message}"
        else:
            advice = f"add {counted(each.add, 'node')}"
            if each.at_least != each.add:
                advice += f" (fewer than {each.at_least:,} cannot do; not all between were tried)"
        yield Text(printable(f"Pool {each.pool}: {advice}."))
