"""A cluster's capacity, for a person."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from corefit.cli.output import counted, printable
from corefit.planner.capacity import Capacity, Result

_ROWS = 40


def show(capacity: Capacity) -> RenderableType:
    if not capacity.results:
        return Text("Nothing is pending. Add a workload with -f to see how many replicas fit.")
    key = ["FITS counts more replicas, were that workload the only one to grow."]
    if any(result.scattered_cpus for result in capacity.results):
        key.append("SCATTERED counts the CPUs then free, but in pieces too small for a replica.")
    lines = [Text(line, "dim") for line in key]
    return Group(_table(capacity.results), "", *lines, "", *_together(capacity))


def _table(results: list[Result]) -> Table:
    numbers = (Column(name, justify="right") for name in ("PENDING", "FITS", "IDEAL", "SCATTERED"))
    name, limit = (Column(name, overflow="fold") for name in ("WORKLOAD", "LIMITED BY"))
    table = Table(name, *numbers, limit, box=None, pad_edge=False, caption_justify="left")
    if len(results) > _ROWS:
        table.caption = f"... and {len(results) - _ROWS:,} more; -o json lists them all"
        results = sorted(results, key=lambda each: each.fits / each.pending)[:_ROWS]
    for each in results:
        fits = f"{each.fits:,}" + "+" * (each.limited_by is None)
        table.add_row(
            printable(each.workload),
            f"{each.pending:,}",
            Text(fits, "red" if each.fits < each.pending else ""),
            "-" if each.ideal is None else f"{each.ideal:,}",
            f"{each.scattered_cpus:,}",
            printable(each.limited_by or "(counting stopped here)"),
        )
    return table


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
