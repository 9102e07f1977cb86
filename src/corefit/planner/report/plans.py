"""The pages of `plan` and `compare`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from corefit.allocator.locality import is_split
from corefit.allocator.offer import Grant, Policy
from corefit.engine import Bind, NodeInfo, is_ideal
from corefit.hardware import cpuset
from corefit.planner.caveats import Caveats, in_brief, qualified
from corefit.planner.compare import WAYS, KubeletOption, Way
from corefit.planner.figures import figures, verdict
from corefit.planner.report.page import Finding, Holder, Page, Tile, View
from corefit.planner.run import Run


def of_plan(run: Run, notes: Sequence[str]) -> Page:
    summary = run.plan.summary
    headline = f"{summary.placed:,} of {summary.pods:,} pending pods would be placed."
    if not summary.pods:
        headline = "No pod is pending. This is the cluster as it runs."
    if summary.pinned:
        headline += f" {summary.ideal:,} of {summary.pinned:,} pinned span the fewest caches."
    return Page("plan", headline, _views([("", "", run)]), _notes([run], notes), "planned pods")


def of_comparison(
    runs: Mapping[Way, Run], notes: Sequence[str], options: Sequence[KubeletOption] = ()
) -> Page:
    headline = verdict({way: run.plan.summary for way, run in runs.items()}, options)
    views = _views([(way, WAYS[way], run) for way, run in runs.items()])
    return Page("compare", headline, views, _notes(list(runs.values()), notes))


def _notes(runs: Sequence[Run], of_input: Sequence[str]) -> list[str]:
    whole = qualified(Caveats(), (run.plan for run in runs), ())
    doubt = [f"the certainty of this answer is {whole.certainty}"] * (whole.certainty != "exact")
    of_runs = (note for run in runs for note in run.notes)
    return list(dict.fromkeys([*doubt, *in_brief(whole.assumptions), *of_input, *of_runs]))


def _views(runs: Sequence[tuple[str, str, Run]]) -> list[View]:
    rows, views = figures([run.plan for _, _, run in runs]), list[View]()
    for column, (name, meaning, run) in enumerate(runs):
        summary = run.plan.summary
        nodes = list(run.cluster.engine.nodes().values())
        views.append(
            View(
                name,
                meaning,
                {
                    "ideal": summary.ideal,
                    "split": summary.pinned - summary.ideal,
                    "unpinned": summary.placed - summary.pinned,
                    "unplaced": summary.pods - summary.placed,
                },
                {row.label: row.shown[column] for row in rows},
                {info.name: _tile(info) for info in nodes},
                list(_findings(run, nodes)),
            )
        )
    return views


def _tile(info: NodeInfo) -> Tile:
    load = min(100, round(100 * info.requested["cpu"] / (info.node.allocatable.get("cpu") or 1)))
    holders = {key: Holder(key, "") for key in info.pods}
    if not ((ledger := info.ledger) and ledger.policy.names_cpus):
        return Tile(None, "", load, list(holders.values()))
    for key, cpus in ledger.holders.items():
        holders[key] = Holder(key, cpuset.show(cpus), bool(_split(ledger.policy, ledger.held[key])))
    reserved = cpuset.show(ledger.policy.reserved)
    return Tile(ledger.policy.machine, reserved, load, list(holders.values()))


def _findings(run: Run, nodes: list[NodeInfo]) -> Iterator[Finding]:
    for outcome, result in zip(run.outcomes, run.plan.results, strict=True):
        if not isinstance(decision := outcome.decision, Bind):
            yield Finding("pending", result.pod, "", result.message)
        elif refusal := decision.rejection:
            reason = f"{refusal.reason}. {refusal.advice or refusal.message}"
            yield Finding("rejected", result.pod, decision.node, reason)
        else:
            if result.ideal is False and decision.ledger and decision.offer:
                reason = _split(decision.ledger.policy, decision.offer.grants)
                yield Finding("split", result.pod, decision.node, reason)
            preempts = [f"it preempts {', '.join(result.victims)}"] if result.victims else []
            for warning in (*result.warnings, *preempts):
                yield Finding("warning", result.pod, decision.node, warning)
    planned = {result.pod for result in run.plan.results}
    for info in nodes:
        if (ledger := info.ledger) and ledger.policy.names_cpus:
            for key, grants in ledger.held.items():
                if key not in planned and (reason := _split(ledger.policy, grants)):
                    yield Finding("split", key, info.name, f"Already running. {reason}")


@lru_cache(maxsize=1 << 12)
def _split(policy: Policy, grants: tuple[Grant, ...]) -> str:
    """Why the pod is not ideal, or nothing if it is."""
    machine, reasons = policy.machine, []
    for grant in (each for each in grants if is_ideal(policy, (each,)) is False):
        container, count, caches = (
            grant.container,
            grant.cpus.bit_count(),
            machine.span(grant.cpus).l3,
        )
        if is_split(machine, grant):
            reasons.append(f"Container {container} has a device on none of its NUMA nodes.")
        elif caches > (fewest := machine.fewest_caches(count)):
            reasons.append(
                f"Container {container} spans {caches} {'L3 caches' if machine.l3 else 'sockets'}; "
                f"its {count} CPUs would fit in {fewest}."
            )
    return " ".join(reasons)
