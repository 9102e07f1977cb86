from pathlib import Path
from typing import TYPE_CHECKING

import click

from corefit.cli import output
from corefit.cli.inputs import scenario_options
from corefit.cli.report import report_option, write_report

if TYPE_CHECKING:
    from corefit.planner.scenario import Scenario


@click.command("plan", short_help="Where would each pending pod go, and on which CPUs?")
@scenario_options
@click.option("--no-retry", is_flag=True, help="Judge each pod once, even if room is freed later.")
@click.option(
    "--drain",
    metavar="NODE",
    multiple=True,
    help="Cordon this node, and place its pods elsewhere. May be repeated.",
)
@report_option
def command(
    scenario: "Scenario", form: str, no_retry: bool, drain: tuple[str, ...], report: Path | None
) -> None:
    """Show where each pending pod would go, and on which CPUs.

    The status is 1 if a pod would stay pending.

    \b
    Examples:
      corefit plan --cluster -f app.yaml --pools pools.yaml --report plan.html
      corefit plan -f cluster.yaml --pools pools.yaml --drain worker-3 -o json

    \b
    To try it with no cluster and no files:
      echo '{kind: Deployment, metadata: {name: db}, spec: {replicas: 4,
        template: {spec: {containers: [{name: db,
          resources: {limits: {cpu: 6, memory: 8Gi}}}]}}}}' |
      corefit plan -f - --machine 'package:2 l3:8 core:4 pu:2' --nodes 2
    """
    from corefit.cli.progress import progress
    from corefit.planner.cluster import SimulatedCluster
    from corefit.planner.drain import drained
    from corefit.planner.plan import Planner
    from corefit.planner.run import concluded

    scenario, leaving, notes = drained(scenario, drain) if drain else (scenario, (), [])
    cluster = SimulatedCluster(scenario)
    with progress("Placing pods", cluster.arrivals) as tick:
        outcomes = Planner(cluster, not no_retry, tick).run()
    run = concluded(outcomes, cluster)

    output.notes([*notes, *run.notes])
    if report:
        from corefit.planner.report.plans import of_plan

        write_report(report, of_plan(run, [*scenario.notes, *notes]))
    if form == "json":
        output.print_json(run.plan)
    else:
        from corefit.cli.plan_text import show

        output.console().print(show(run.plan, leaving))
    raise click.exceptions.Exit(1 if run.plan.summary.pending else 0)
