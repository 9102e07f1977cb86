"""What `topology` and `pin` share: the options that describe a node, and printing its report."""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

import click

from corefit.cli.options import (
    PATH,
    Option,
    devices_option,
    kubelet_version_option,
    output_option,
    policy_option,
    together,
)

if TYPE_CHECKING:
    from corefit.allocator.ledger import Ledger
    from corefit.objects.pod import Pod

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"


kubelet_options = together(
    click.option(
        "--kubelet-config",
        "config",
        metavar="PATH",
        type=PATH,
        help="A KubeletConfiguration, or its folder. "
        "Default: the static policy, one core reserved.",
    ),
    kubelet_version_option,
    devices_option,
    policy_option,
    click.option(
        "--state",
        metavar="DIR",
        type=PATH,
        help="Start from the kubelet's checkpoint files in DIR.",
    ),
)


def output_options(forms: str) -> Option:
    return together(
        output_option(forms, "nrt"),
        click.option(
            "--node-name",
            metavar="NAME",
            default="node",
            callback=_node_name,
            help="With -o nrt: the name of the node and its NodeResourceTopology. Default: node.",
        ),
        click.option(
            "--dialect",
            type=click.Choice(["corefit", "topology-aware"]),
            default="corefit",
            help="With -o nrt: zones that schedulers read (the default), or nri-plugins' tree.",
        ),
    )


def print_nrt(node: str, ledger: "Ledger", pods: "Collection[Pod]", dialect: str) -> None:
    import yaml

    from corefit.nrt.write import document

    report = document(node, ledger, pods, dialect)
    click.echo(yaml.dump(report, Dumper=yaml.CSafeDumper, sort_keys=False, width=-1), nl=False)


def _node_name(context: click.Context, option: click.Parameter, name: str) -> str:
    if len(name) > 253 or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
        raise click.BadParameter("a node's name has lower-case letters, digits, '-' and '.'")
    return name
