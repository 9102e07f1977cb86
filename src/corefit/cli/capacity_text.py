"""A cluster's capacity, for a person."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from corefit.cli.output import counted, printable
from corefit.cli.tables import ROWS, numbers, table
from corefit.planner.capacity import Capacity, WorkloadCapacity


def show(capacity: Capacity) -> RenderableType:
    if not capacity.results:
        return Text("Nothing is pending. Add a workload with -f to see how many replicas fit.")
    key = ["FITS counts more replicas, were that workload the only one to grow."]
    if any(result.scattered_cpus for result in capacity.results):
        key.append("SCATTERED counts the CPUs then free, but in pieces too small for a replica.")
    lines = [Text(line, "dim") for line in key]
    return Group(_table(capacity.results), "", *lines, "", *_together(capacity))


def _table(results: list[WorkloadCapacity]) -> Table:
    counts = numbers("PENDING", "FITS", "IDEAL", "SCATTERED")
    shown = table("WORKLOAD", *counts, "LIMITED BY", left_out=len(results) - ROWS)
    if len(results) > ROWS:
        results = sorted(results, key=lambda each: each.fits / each.pending)[:ROWS]
    for each in results:
        fits = f"{each.fits:,}" + "+" * (each.limited_by is None)
        shown.add_row(
            printable(each.workload),
            f"{each.pending:,}",
            Text(fits, "red" if each.fits < each.pending else ""),
            "-" if each.ideal is None else f"{each.ideal:,}",
            f"{each.scattered_cpus:,}",
            printable(each.limited_by or "(counting stopped here)"),
        )
    return shown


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
