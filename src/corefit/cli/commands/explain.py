from typing import TYPE_CHECKING

import click

from corefit.cli import answer
from corefit.cli.inputs import scenario_options

if TYPE_CHECKING:
    from corefit.planner.scenario import Scenario, SchedulerName


@click.command("explain", short_help="Why would a pod go there, or nowhere?")
@scenario_options
@click.option("--pod", "name", metavar="NAME", help="Only this pod: NAME or NAMESPACE/NAME.")
@answer.scheduler_option
@answer.text_or_json
def command(
    scenario: "Scenario", scheduler: "SchedulerName | None", form: str, name: str | None
) -> None:
    """Show why a pending pod would go to its node, or why it fits on none.

    Each pod is judged alone, as if it were the next. The status is 1 if one fits nowhere.

    \b
    Examples:
      corefit explain --cluster --pod shop/web-0
      corefit explain -f app.yaml --machine 'package:2 numa:1 l3:8 core:4 pu:2' --nodes 3
    """
    from corefit.cli.progress import progress
    from corefit.planner import explain
    from corefit.planner.cluster import SimulatedCluster

    cluster = SimulatedCluster(scenario.under(scheduler))
    pods = cluster.settled()
    if name is not None:
        pods = [explain.pick(cluster, pods, name)]

    with progress("Judging pods", None):
        found = explain.explain(cluster, pods)
    if form != "json":  # A program need not wait for rich to load.
        from corefit.cli.explain_text import show
    answer.deliver(
        found,
        scenario,
        form,
        succeeded=all(result.node for result in found.results),
        notes=cluster.notes(pods),
        as_text=lambda: show(cluster.engine, explain.judge(cluster.engine, pods)),
        soft_wrap=True,
    )
