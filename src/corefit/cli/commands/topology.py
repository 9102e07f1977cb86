"""`corefit topology`: what is this machine?"""

import click

from corefit.cli import output


@click.command("topology")
@click.argument("source", required=False)
@click.option(
    "-o",
    "--output",
    "form",
    type=click.Choice(["text", "json"]),
    default="text",
    help="A drawing (the default), or JSON that is itself a SOURCE.",
)
def command(source: str | None, form: str) -> None:
    """Show a machine's cores, L3 caches, NUMA nodes and sockets.

    Without SOURCE, this machine. SOURCE is a folder or .tar.gz holding sys/; hwloc XML; the output
    of lscpu -e, -p or -J -e; cAdvisor machine info; this command's JSON; or an hwloc-style line.

    \b
    Examples:
      corefit topology 'package:2 numa:1 l3:8 core:8 pu:2'
      ssh worker-1 lscpu -e | corefit topology - -o json > worker.json
    """
    from corefit.hardware import native
    from corefit.hardware.sources import read_machine

    machine = read_machine(source)
    if form == "json":
        output.print_json(native.describe(machine))
        return

    from corefit.cli.drawing import draw, draw_memory

    console = output.console()
    console.print(draw(machine))
    if memory := draw_memory(machine):
        console.print("", memory)
