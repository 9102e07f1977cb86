from typing import TYPE_CHECKING

import click

from corefit.cli import output
from corefit.cli.inputs import scenario_options

if TYPE_CHECKING:
    from corefit.planner.scenario import Scenario


@click.command("explain", short_help="Why would a pod go there, or nowhere?")
@scenario_options
@click.option("--pod", "name", metavar="NAME", help="Only this pod: NAME or NAMESPACE/NAME.")
def command(scenario: "Scenario", form: str, name: str | None) -> None:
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

    cluster = SimulatedCluster(scenario)
    pods = cluster.settled()
    if name is not None:
        pods = [explain.pick(cluster, pods, name)]

    output.notes(cluster.notes(pods))
    if form == "json":
        with progress("Judging pods", None):
            results = explain.results(cluster, pods)
        output.print_json({"results": results})
        all_fit = all(result.node for result in results)
    else:
        from corefit.cli.explain_text import show

        with progress("Judging pods", None):
            judged = explain.judge(cluster.engine, pods)
        output.console().print(show(cluster.engine, judged), soft_wrap=True)
        all_fit = all(each.fit for each in judged)
    raise click.exceptions.Exit(0 if all_fit else 1)
