from pathlib import Path

import click


@click.command("unpin", short_help="Undo the agent's manage mode on this node.")
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default="/",
    metavar="DIR",
    help="Where the node's own files are mounted.",
)
def command(root: Path) -> None:
    """Undo the agent's manage mode on this node, without restarting any container.

    Restores CPU quotas and memory nodes, and then returns every container to all CPUs. Run it
    once the agent has stopped managing. It is safe to run again.

    \b
    Example:
      sudo corefit unpin
    """
    import asyncio

    from corefit.agent.manage.unpin import unpin
    from corefit.cli.output import printable

    containers, changed, failures = asyncio.run(unpin(root))
    for failure in failures:
        click.echo(f"failed: {printable(failure)}")
    if failures:
        raise SystemExit(1)
    click.echo(f"Every container may use all CPUs: {changed} of {containers} had to be changed.")
