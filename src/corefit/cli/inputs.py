"""The options that describe a cluster, which the planner's commands share."""

import atexit
import functools
import gc
import os.path
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from corefit.cli import output
from corefit.cli.options import (
    PATH,
    devices_option,
    kubelet_version_option,
    manifest_options,
    policy_option,
    together,
)
from corefit.errors import InputError

if TYPE_CHECKING:
    from corefit.allocator.settings import PolicyName
    from corefit.planner.scenario import Scenario

connection_options = together(
    click.option(
        "--kubeconfig",
        metavar="FILE",
        type=PATH,
        help="Read the cluster of this kubeconfig. Default: as for kubectl.",
    ),
    click.option("--context", metavar="NAME", help="Read the cluster of this context."),
)

_options = together(
    click.option(
        "-f",
        "--filename",
        "files",
        metavar="FILE",
        type=PATH,
        multiple=True,
        help="Objects or watch events: a file, a folder or -. May be repeated.",
    ),
    manifest_options,
    click.option(
        "--cluster", is_flag=True, help="Read the live cluster, and add any files on top of it."
    ),
    connection_options,
    click.option(
        "--pools",
        metavar="FILE",
        type=PATH,
        help="The machine and settings of each pool of nodes.",
    ),
    click.option(
        "--machine",
        metavar="SOURCE",
        type=PATH,
        help="The machine of every other node, as for `corefit topology`, or `auto` by its label.",
    ),
    click.option(
        "--kubelet-config",
        metavar="PATH",
        type=PATH,
        help="Its KubeletConfiguration. Default: the static policy, one core reserved.",
    ),
    kubelet_version_option,
    devices_option,
    policy_option,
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
        type=PATH,
        help="A KubeSchedulerConfiguration.",
    ),
    click.option(
        "--legacy-volume-limits",
        is_flag=True,
        help="Where no CSINode gives a limit, allow 39 EBS volumes, or 25 on m5 and c5 nodes.",
    ),
)


def scenario_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and call the command with `scenario` and those of its own."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        # Nearly all that is read lives to the end, so looking for garbage in it is time lost.
        gc.set_threshold(1 << 20)
        atexit.register(gc.freeze)  # nor is it worth taking apart at the end
        wanted = _read.__annotations__.keys() & options.keys()
        command(scenario=_read(**{name: options.pop(name) for name in wanted}), **options)

    return _options(run)


def _read(
    files: tuple[str, ...],
    namespace: str,
    kinds: str | None,
    cluster: bool,
    kubeconfig: str | None,
    context: str | None,
    pools: str | None,
    machine: str | None,
    kubelet_config: str | None,
    devices: str | None,
    kubelet_version: str,
    policy: "PolicyName",
    nodes: int,
    config: str | None,
    legacy_volume_limits: bool,
) -> "Scenario":
    cluster = cluster or kubeconfig is not None or context is not None
    if not (files or cluster):
        raise click.UsageError("Give some objects with -f, or read them with --cluster.")
    if machine is None and (kubelet_config or nodes):
        raise click.UsageError(f"{'--nodes' if nodes else '--kubelet-config'} needs --machine.")
    if machine is None and devices:
        raise click.UsageError("--devices needs --machine. In a pools file, set `devices`.")
    if policy != "kubelet" and machine is None and not pools:
        raise click.UsageError("--policy needs --machine or --pools.")

    from corefit.cli.progress import progress
    from corefit.cli.volume_limits import with_volume_limits
    from corefit.controllers.control_plane import read_kinds
    from corefit.objects.kinds import NodeResourceTopology
    from corefit.objects.manifests import read_files
    from corefit.objects.meta import WatchEvent
    from corefit.planner.machines import read_unless_auto
    from corefit.planner.question import OBJECTS, POOLS, pose

    for each in files:
        if all(os.path.isfile(f"{each}/{name}") for name in (OBJECTS, POOLS)):  # noqa: PTH113
            flags = f"-f {Path(each, OBJECTS)} --pools {Path(each, POOLS)}"
            raise InputError(f"{each}: is a snapshot; give {flags}")
    notes: list[str] = []
    # A bar would be drawn over what is being typed.
    with nullcontext() if "-" in files and sys.stdin.isatty() else progress("Reading", None):
        written = [*read_kinds(kinds), *read_files(files, notes.append, namespace)]
    if cluster:
        from corefit.planner.live import read_cluster

        items, missing = read_cluster(kubeconfig, context, progress, [each for _, each in written])
        notes += missing
        written = [WatchEvent("LOADED", item.object) for item in items] + written
        if not (
            pools or machine or any(isinstance(each, NodeResourceTopology) for _, each in written)
        ):
            notes.append("no node reports its topology; `corefit snapshot` writes a --pools file")
    output.notes(notes)  # now, since they may explain an error
    hardware = None if machine is None else read_unless_auto(machine, devices)
    scenario = pose(written, pools, hardware, kubelet_config, policy, nodes, config)
    output.notes(scenario.notes)
    profile = with_volume_limits(scenario.profile, legacy_volume_limits)
    described = [
        p._replace(kubelet_version=p.kubelet_version or kubelet_version) for p in scenario.pools
    ]
    return scenario._replace(pools=described, profile=profile, notes=[*notes, *scenario.notes])
