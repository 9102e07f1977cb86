"""The `corefit` command."""

import importlib
import pkgutil
from typing import Any

import click

from corefit.cli import commands
from corefit.cli.output import printable
from corefit.errors import InputError


class _Commands(click.Group):
    """Finds the commands in `commands/`, and loads only the one that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(f"corefit: {printable(str(error))}", err=True)
            ctx.exit(2)


@click.group("corefit", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="corefit")
def main() -> None:
    """Topology-aware CPU placement for Kubernetes."""
