"""The headline figures of plans, in the words that the terminal and the page share."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from corefit.planner.compare import KubeletOption, Way
from corefit.planner.results import Plan, Summary


class Row(NamedTuple):
    label: str
    shown: list[str]  # There is one figure for each plan.


_ALWAYS = ("Placed", "Pending", "Ideal", "Split")


def figures(plans: Sequence[Plan]) -> list[Row]:
    """The rarer figures are left out where all are 0."""
    counts = [_counts(plan) for plan in plans]
    return [
        Row(label, [f"{each[label]:,}" for each in counts])
        for label in counts[0]
        if label.startswith(_ALWAYS) or any(each[label] for each in counts)
    ]


def _counts(plan: Plan) -> dict[str, int]:
    summary, results = plan.summary, plan.results
    return {
        "Placed": summary.placed,
        "Rejected by the kubelet": summary.rejected,
        "Pending": summary.pending,
        "Preempted": summary.victims,
        "Ideal: on the fewest caches": summary.ideal,
        "Split over more": summary.pinned - summary.ideal,
        "Across NUMA nodes": sum(any(s["numa"] > 1 for s in r.spans.values()) for r in results),
        "Far from a device": summary.far_from_devices,
        "Together against their wish": summary.crowded or 0,
        "With a warning": sum(bool(result.warnings) for result in results),
        "Stranded CPUs": summary.stranded_cpus,
    }


def well_placed(summary: Summary) -> int:
    """The pods that are placed and not split. Set it against all pods, not only the placed."""
    return summary.placed - (summary.pinned - summary.ideal)


def best_way(summaries: Mapping[Way, Summary]) -> Way:
    """To run a pod at all matters most. Among equals, the first needs the least installed."""

    def merit(way: Way) -> tuple[int, ...]:
        each = summaries[way]
        harms = each.rejected, each.far_from_devices, each.victims, each.stranded_cpus
        return each.placed, each.ideal, *(-harm for harm in harms)

    return max(summaries, key=merit)


def verdict(summaries: Mapping[Way, Summary], options: Sequence[KubeletOption] = ()) -> str:
    """What a kubelet option would give comes first, since it needs less to be installed."""
    said = [_credit(each, summaries) for each in options]
    steps = _steps(summaries)
    return (
        " ".join([*said, f"With the kubelets as they are: {steps[0].lower()}{steps[1:]}"])
        if said
        else steps
    )


def in_words(patch: Mapping[str, Any]) -> str:
    """A feature gate is only a means to an option, so it is left out."""
    said: list[str] = []
    for key, value in patch.items():
        if key != "featureGates" and value is not None:
            said += value if isinstance(value, dict) else [f"{key}: {value}"]
    return " and ".join(said)


def _credit(option: KubeletOption, summaries: Mapping[Way, Summary]) -> str:
    setting = in_words(option.changes)
    if option.scheduler == "stock":
        gain = _change(summaries["stock"], option.summary)
        enough = ", which is as good as corefit" * option.as_good
        return f"With nothing installed, the kubelet's {setting} {gain}{enough}."
    gain = (
        "does as well as cachefit"
        if option.as_good
        else _change(summaries["scheduler"], option.summary)
    )
    return f"Under corefit's scheduler, {setting} {gain}."


def _steps(summaries: Mapping[Way, Summary]) -> str:
    """What each step changes, for better or worse."""
    stock, scheduler, cachefit = summaries["stock"], summaries["scheduler"], summaries["cachefit"]
    first, second = _change(stock, scheduler), _change(scheduler, cachefit)
    if stock.placed and not (first or second or any(each.pinned for each in summaries.values())):
        return "No pod is pinned on a node of known topology, so there is nothing to compare."
    if not (first or second):
        return "With corefit, as many pods would be placed, and as many ideally: it gains nothing."
    return (
        f"Of all {stock.pods:,} pods, stock places {stock.placed:,}. "
        f"Against that, corefit's scheduler {first or 'gains nothing'}. "
        f"On top of that, cachefit {second or 'gains nothing'}."
    )


def _change(before: Summary, after: Summary) -> str:
    changes = {
        "places {:,} {} pod{}": after.placed - before.placed,
        "has {:,} {} pod{} rejected": after.rejected - before.rejected,
        "makes {:,} {} pod{} ideal": after.ideal - before.ideal,
        "leaves {:,} {} pod{} far from a device": after.far_from_devices - before.far_from_devices,
        "preempts {:,} {} pod{}": after.victims - before.victims,
        "crowds {:,} {} replica{}": (after.crowded or 0) - (before.crowded or 0),
        "strands {:,} {} CPU{}": after.stranded_cpus - before.stranded_cpus,
    }
    said = [
        phrase.format(abs(n), "more" if n > 0 else "fewer", "s" * (abs(n) != 1))
        for phrase, n in changes.items()
        if n
    ]
    return " and ".join(filter(None, [", ".join(said[:-1]), *said[-1:]]))
