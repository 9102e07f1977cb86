from pathlib import Path
from typing import TYPE_CHECKING

import click

from corefit.cli import output
from corefit.cli.inputs import scenario_options
from corefit.cli.report import report_option, write_report

if TYPE_CHECKING:
    from corefit.planner.scenario import Scenario


@click.command("compare", short_help="What would corefit change for this cluster?")
@scenario_options
@click.option("--no-retry", is_flag=True, help="Judge each pod once, even if room is freed later.")
@report_option
def command(scenario: "Scenario", form: str, no_retry: bool, report: Path | None) -> None:
    """Show what corefit would change for this cluster.

    All pods, running ones too, are placed three times: by kube-scheduler and the kubelet, by
    corefit's scheduler and the same kubelet, and by corefit's scheduler and cachefit. The status
    is 1 if none of the three places every pod.

    \b
    Examples:
      corefit compare --cluster --pools pools.yaml --report compare.html
      corefit compare -f cluster.yaml --machine lscpu.txt --kubelet-config kubelet.yaml
    """
    from corefit.cli.progress import progress
    from corefit.planner.compare import compare

    runs = compare(scenario, not no_retry, progress)
    summaries = {way: run.plan.summary for way, run in runs.items()}

    output.notes(note for run in runs.values() for note in run.notes)
    if report:
        from corefit.planner.report.plans import of_comparison

        write_report(report, of_comparison(runs, scenario.notes))
    if form == "json":
        output.print_json(summaries)
    else:
        from corefit.cli.compare_text import show

        output.console().print(show(runs))
    all_fit = any(each.placed == each.pods for each in summaries.values())
    raise click.exceptions.Exit(0 if all_fit else 1)
