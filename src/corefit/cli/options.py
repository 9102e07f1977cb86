"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import click

from corefit.errors import InputError

_Command: TypeAlias = Callable[..., Any]
Option: TypeAlias = Callable[[_Command], _Command]

# It only makes a shell complete files' names. The readers say what is wrong with one.
PATH = click.Path(readable=False)


def together(*options: Option) -> Option:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def output_option(meaning: str, *more: str) -> Option:
    forms = click.Choice(["text", "json", *more])
    return click.option("-o", "--output", "form", type=forms, default="text", help=meaning)


manifest_options = together(
    click.option(
        "-n",
        "--namespace",
        metavar="NAME",
        default="",
        help="The namespace of objects that name none. Default: default.",
    ),
    click.option(
        "--kinds",
        metavar="FILE",
        type=PATH,
        help="Where the replicas and pod templates of further custom kinds are.",
    ),
)

policy_option = click.option(
    "--policy",
    type=click.Choice(["kubelet", "cachefit"]),
    default="kubelet",
    help="Who picks the CPUs: the kubelet (the default), or corefit's agent.",
)


def _minor_version(context: click.Context, option: click.Parameter, given: str | None) -> str:
    if given is None:
        return ""
    from corefit.allocator.kubelet import versions

    try:
        return versions.stated(given)
    except InputError as error:
        raise click.BadParameter(str(error)) from None


kubelet_version_option = click.option(
    "--kubelet-version",
    metavar="1.N",
    callback=_minor_version,
    help="The kubelet's version, where no Node reports one. Default: 1.34.",
)

devices_option = click.option(
    "--devices",
    metavar="FILE",
    type=PATH,
    help="The machine's GPUs, NICs and other devices, with their NUMA nodes.",
)

root_option = click.option(
    "--root",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default="/",
    help="Where the node's files are mounted or copied. Default: /.",
)
