from typing import TYPE_CHECKING

import click

from corefit.cli import answer
from corefit.cli.inputs import scenario_options

if TYPE_CHECKING:
    from corefit.planner.scenario import Scenario, SchedulerName


@click.command("capacity", short_help="How many more fit, and how many nodes would be needed?")
@scenario_options
@answer.scheduler_option
@answer.text_json_or_markdown
def command(scenario: "Scenario", scheduler: "SchedulerName | None", form: str) -> None:
    """Show how many more replicas fit, and how many nodes to add.

    Each pending workload is counted alone. Then all are placed together, and if they do not fit,
    each pool is grown until they do. The status is 1 if nodes are needed.

    \b
    Examples:
      corefit capacity --cluster -f app.yaml --pools pools.yaml
      corefit capacity -f app.yaml --machine 'package:2 numa:1 l3:8 core:4 pu:2' --nodes 1
    """
    from corefit.cli.progress import progress
    from corefit.planner.capacity import capacity

    found, notes = capacity(scenario.under(scheduler), progress)
    if form != "json":  # A program need not wait for rich to load.
        from corefit.cli import capacity_text
    answer.deliver(
        found,
        scenario,
        form,
        succeeded=found.fit,
        notes=notes,
        as_text=lambda: capacity_text.show(found),
        as_markdown=lambda: capacity_text.in_markdown(found),
    )
