"""A comparison, for a person."""

from collections.abc import Iterator, Mapping

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from corefit.cli.output import printable
from corefit.planner.compare import WAYS, Run, Way
from corefit.planner.figures import figures, verdict


def show(runs: Mapping[Way, Run]) -> RenderableType:
    table = Table("", *(Column(way, justify="right") for way in runs), box=None, pad_edge=False)
    for row in figures([run.plan for run in runs.values()]):
        table.add_row(row.label, *row.shown)
    key = [Text(f"{way}: {meaning}.", "dim") for way, meaning in WAYS.items()]
    failures = [line for way, run in runs.items() for line in _failures(way, run)]
    headline = Text(verdict({way: run.plan.summary for way, run in runs.items()}), "bold")
    return Group(table, "", *key, "", *failures, *[""] * bool(failures), headline)


def _failures(way: Way, run: Run) -> Iterator[Text]:
    if failed := [result for result in run.plan.results if not result.node]:
        who = f"{failed[0].pod} (of {len(failed):,})" if failed[1:] else failed[0].pod
        yield Text.assemble((f"{way}: ", "red"), printable(f"{who}: {failed[0].message}"))
