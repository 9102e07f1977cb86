"""The options that describe a cluster, which the planner's commands share."""

import functools
import gc
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from corefit.cli import output

if TYPE_CHECKING:
    from corefit.allocator.settings import PolicyName
    from corefit.planner.scenario import Scenario

_OPTIONS = (
    click.option(
        "-f",
        "--filename",
        "files",
        metavar="FILE",
        type=click.Path(readable=False),
        multiple=True,
        help="Objects or watch events: a file, a folder or -. May be repeated.",
    ),
    click.option(
        "--pools",
        metavar="FILE",
        type=click.Path(readable=False),
        help="The machine and settings of each pool of nodes.",
    ),
    click.option(
        "--machine",
        metavar="SOURCE",
        type=click.Path(readable=False),
        help="The machine of every other node, as for `corefit topology`.",
    ),
    click.option(
        "--kubelet-config",
        metavar="PATH",
        type=click.Path(readable=False),
        help="Its KubeletConfiguration. Default: the static policy, one core reserved.",
    ),
    click.option(
        "--policy",
        type=click.Choice(["kubelet", "cachefit"]),
        default="kubelet",
        help="Who picks the CPUs: the kubelet (the default), or corefit's agent.",
    ),
    click.option(
        "--nodes",
        metavar="N",
        type=click.IntRange(0),
        default=0,
        help="Add N nodes of that machine.",
    ),
    click.option(
        "--config",
        metavar="FILE",
        type=click.Path(readable=False),
        help="A KubeSchedulerConfiguration.",
    ),
    click.option(
        "--legacy-volume-limits",
        is_flag=True,
        help="Where no CSINode gives a limit, allow 39 EBS volumes, or 25 on m5 and c5 nodes.",
    ),
    click.option(
        "-o",
        "--output",
        "form",
        type=click.Choice(["text", "json"]),
        default="text",
        help="A summary for a person (the default), or JSON.",
    ),
)


def scenario_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and call the command with `scenario`, `form` and those of its own."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        # Nearly all that is read lives to the end, so looking for garbage in it is time lost.
        gc.set_threshold(1 << 20)
        wanted = _read.__annotations__.keys() & options.keys()
        command(scenario=_read(**{name: options.pop(name) for name in wanted}), **options)

    return functools.reduce(lambda inner, option: option(inner), reversed(_OPTIONS), run)


def _read(
    files: tuple[str, ...],
    pools: str | None,
    machine: str | None,
    kubelet_config: str | None,
    policy: "PolicyName",
    nodes: int,
    config: str | None,
    legacy_volume_limits: bool,
) -> "Scenario":
    if not files:
        raise click.UsageError("Missing option '-f'.")
    if machine is None and (kubelet_config or nodes):
        raise click.UsageError(f"{'--nodes' if nodes else '--kubelet-config'} needs --machine.")

    from corefit.cli.volume_limits import with_volume_limits
    from corefit.engine.profile import Profile
    from corefit.objects.manifests import read_files
    from corefit.planner.pools import everywhere, read_pools
    from corefit.planner.scenario import compose, read_profile

    described = read_pools(pools, policy) if pools else []
    if machine is not None:
        described.append(everywhere(machine, kubelet_config, policy, nodes))
    profile = read_profile(config) if config else Profile()
    profile = with_volume_limits(profile, legacy_volume_limits)
    scenario = compose(read_files(files), described, profile)
    for note in dict.fromkeys(note for pool in described for note in pool.notes):
        output.note(note)
    return scenario
