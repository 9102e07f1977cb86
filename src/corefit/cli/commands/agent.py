from pathlib import Path

import click


@click.command("agent", short_help="Run on each node: publish its CPUs, and pin or burst pods.")
@click.option("--node-name", required=True, metavar="NAME", help="This node's name in the cluster.")
@click.option(
    "--mode",
    type=click.Choice(["observe", "manage"]),
    default="observe",
    show_default=True,
    help="With observe, the kubelet picks CPUs. With manage, the agent does, through NRI.",
)
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default="/",
    metavar="DIR",
    help="Where the node's own files are mounted.",
)
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Settings for burst and cachefit. Changes apply without a restart.",
)
@click.option("--kubeconfig", metavar="FILE", help="By default, as for kubectl or in a pod.")
@click.option(
    "--namespace",
    metavar="NAME",
    help="For the agent's Lease. By default the service account's, or else kube-system.",
)
@click.option("--listen", metavar="[HOST]:PORT", help="Serve /metrics, /healthz and /readyz.")
@click.option(
    "--dialect",
    type=click.Choice(["corefit", "topology-aware"]),
    default="corefit",
    show_default=True,
    help="With topology-aware, zones are named as nri-plugins names them.",
)
@click.option(
    "--scheduler-name",
    "scheduler_names",
    multiple=True,
    default=["corefit"],
    show_default=True,
    metavar="NAME",
    help="A schedulerName that corefit's scheduler serves. Give one for each of its profiles.",
)
def command(
    node_name: str,
    mode: str,
    root: Path,
    config: Path | None,
    kubeconfig: str | None,
    namespace: str | None,
    listen: str | None,
    dialect: str,
    scheduler_names: tuple[str, ...],
) -> None:
    """Publish this node's CPUs and who holds them, and run CPU burst if it is turned on.

    One agent runs on each node, until SIGTERM. It keeps the node's NodeResourceTopology up to date.

    \b
    Example:
      sudo corefit agent --node-name worker-1 --kubeconfig agent.kubeconfig --listen :9102
    """
    import re

    from corefit.agent import shell
    from corefit.errors import InputError

    for flag, name, longest in ("--node-name", node_name, 253), ("--namespace", namespace, 63):
        if name is not None and not re.fullmatch(f"[a-z0-9][a-z0-9.-]{{0,{longest - 1}}}", name):
            raise InputError(
                f"{flag}: {name!r} is not up to {longest} lower-case letters, digits, - and ."
            )
    options = shell.AgentOptions(
        node_name, root, config, kubeconfig, namespace, listen, dialect, scheduler_names
    )
    if mode == "manage":
        from corefit.agent.manage.shell import Manager

        shell.run(options, Manager)
    else:
        from corefit.agent.observe import Observer

        shell.run(options, Observer)
