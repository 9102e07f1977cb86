"""A plan, for a person."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from corefit.cli.output import counted, printable
from corefit.cli.tables import ROWS, CpuLists, and_more, table
from corefit.planner.results import Plan, Result, Summary

_REMARKS = 10


def show(plan: Plan, leaving: Collection[str] = ()) -> RenderableType:
    """`leaving` names the pods of drained nodes."""
    placed = [result for result in plan.results if result.node]
    pending = [result for result in plan.results if not result.node]
    parts: list[Sequence[RenderableType]] = [
        [_table(placed)] if placed else [],
        [*_remarks("Pending", "red", ((each, each.message) for each in pending))],
        [*_remarks("Warning", "yellow", ((each, w) for each in placed for w in each.warnings))],
        [*_remarks("Preempts", "yellow", ((e, ", ".join(e.victims)) for e in placed if e.victims))],
        _totals(plan.summary),
        [_drain(leaving, placed)] if leaving else [],
    ]
    return Group(*[line for part in parts if part for line in ("", *part)][1:])


def _table(placed: list[Result]) -> Table:
    shown = table("POD", "NODE", "CPUS", "SPAN", "CERTAINTY", left_out=len(placed) - ROWS)
    if len(placed) > ROWS:
        placed = sorted(placed, key=lambda result: result.ideal is not False)[:ROWS]
    for result in placed:
        several = len(result.cpus) > 1
        cpus = [printable(f"{name}: " * several + each) for name, each in result.cpus.items()]
        spans = "\n".join(f"{span['l3']} L3, {span['numa']} NUMA" for span in result.spans.values())
        shown.add_row(
            printable(result.pod),
            printable(result.node or ""),
            CpuLists(cpus or ["-"]),
            Text(f"{spans}, split", "yellow") if result.ideal is False else spans,
            result.certainty,
        )
    return shown


def _remarks(title: str, style: str, remarks: Iterable[tuple[Result, str]]) -> Iterator[Text]:
    """Pods with the same thing said of them share a line."""
    pods = defaultdict(list)
    for result, remark in remarks:
        pods[remark].append(result.pod)
    for remark, (first, *rest) in list(pods.items())[:_REMARKS]:
        who = f"{first} and {len(rest):,} more" if rest else first
        yield Text.assemble((f"{title}: ", style), printable(f"{who}: {remark}"))
    if len(pods) > _REMARKS:
        yield Text(and_more(len(pods) - _REMARKS))


def _drain(leaving: Collection[str], placed: list[Result]) -> Text:
    """Pods that were pending anyway must not hide the answer."""
    moved = sum(result.pod in leaving for result in placed)
    line = f"Drain: {moved:,} of {counted(len(leaving), 'evicted pod')} would fit elsewhere."
    return Text(line, "bold" if moved == len(leaving) else "bold red")


def _totals(summary: Summary) -> list[Text]:
    placed = f"Placed {summary.placed:,} of {counted(summary.pods, 'pod')}"
    headline = f"{placed} in a cluster of {counted(summary.nodes, 'node')}."
    if summary.pinned:
        headline += f" {summary.ideal:,} of {summary.pinned:,} pinned span the fewest caches."
    if summary.stranded_cpus:
        headline += f" Init containers strand {counted(summary.stranded_cpus, 'CPU')}."
    cache = summary.cache
    return [
        Text(headline, "bold"),
        Text(
            f"Shape cache: {cache.hits:,} hit, {cache.misses:,} missed; "
            f"{cache.kept:,} results kept, {cache.discarded:,} discarded.",
            "dim",
        ),
    ]
