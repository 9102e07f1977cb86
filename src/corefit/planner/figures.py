"""The headline figures of plans, in the words that the terminal and the page share."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from corefit.planner.compare import Way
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


def verdict(summaries: Mapping[Way, Summary]) -> str:
    """What each step changes, for better or worse."""
    stock, scheduler, cachefit = summaries["stock"], summaries["scheduler"], summaries["cachefit"]
    first, second = _change(stock, scheduler), _change(scheduler, cachefit)
    if stock.placed and not (first or second or any(each.pinned for each in summaries.values())):
        return "No pod is pinned on a node of known topology, so there is nothing to compare."
    if not (first or second):
        return "With corefit, as many pods would be placed, and as many ideally: it gains nothing."
    return (
        f"Against stock, corefit's scheduler {first or 'gains nothing'}. "
        f"On top of that, cachefit {second or 'gains nothing'}."
    )


def _change(before: Summary, after: Summary) -> str:
    changes = {
        "places {:,} {} pod{}": after.placed - before.placed,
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
