"""The scheduler's metrics. Those named `scheduler_*` mean what kube-scheduler's do."""

import collections
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from corefit.engine import Bind, Engine
from corefit.scheduler.backlog import Backlog
from corefit.scheduler.queued import ERROR


class SchedulerMetrics(Collector):
    def __init__(self, engine: Engine, backlog: Backlog) -> None:
        self._engine, self._backlog = engine, backlog
        self.registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, least: float, buckets: int) -> Histogram:
            bounds = [least * 2**n for n in range(buckets)]
            return Histogram(name, meaning, buckets=bounds, registry=registry)

        self.attempts: collections.Counter[tuple[str, str]] = collections.Counter()
        self.deciding = histogram(
            "scheduler_scheduling_algorithm_duration_seconds", "Time to decide.", 0.001 / 16, 19
        )
        self.binding = histogram(
            "corefit_bind_duration_seconds", "Time from sending a bind to its answer.", 0.001, 15
        )
        self.waited = histogram(
            "scheduler_pod_scheduling_sli_duration_seconds", "Time from queue to node.", 0.01, 20
        )
        self.preemptions = counter("scheduler_preemption_attempts", "Searches for victims.")
        self.victims = histogram("scheduler_preemption_victims", "Victims a preemption.", 1, 7)
        self._spans = counter(
            "corefit_pinned_containers", "Containers bound, by span.", "numa", "sockets", "l3"
        )
        self.rejections = counter(
            "corefit_kubelet_rejections", "Our pods that a kubelet rejected.", "reason"
        )
        self.late_binds = counter(
            "corefit_late_binds", "Our pods that somebody else bound while we led."
        )
        self.dropped_events = counter("corefit_dropped_events", "Events that were not written.")
        self.held_twice = Gauge(
            "corefit_devices_held_twice", "Devices that several claims hold.", registry=registry
        )
        self.leading = Gauge(
            "leader_election_master_status", "1 while leading.", ["name"], registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def count_spans(self, bind: Bind) -> None:
        if bind.ledger and bind.offer:
            for grant in bind.offer.grants:
                if grant.cpus:
                    self._spans.labels(*bind.ledger.policy.machine.span(grant.cpus)).inc()

    def collect(self) -> Iterator[Metric]:
        yield from self._pods()
        yield from self._cache()

    def _pods(self) -> Iterator[Metric]:
        attempts = CounterMetricFamily(
            "scheduler_schedule_attempts", "Attempts to place a pod.", labels=["result", "profile"]
        )
        for labels, count in self.attempts.items():
            attempts.add_metric(labels, count)
        waiting = self._backlog.waiting
        unbound = sum(not each.node for each in self._backlog.pods.values())
        erred = sum(each.judged is not None and each.judged.reason == ERROR for each in waiting)
        depths = {
            "active": unbound - len(waiting),
            "backoff": erred,
            "unschedulable": len(waiting) - erred,
        }
        pending = GaugeMetricFamily("scheduler_pending_pods", "Pods in a queue.", labels=["queue"])
        for queue, depth in depths.items():
            pending.add_metric([queue], depth)
        misaligned = GaugeMetricFamily(
            "corefit_misaligned_pods",
            "Pods that wait although some node has enough CPUs, in the wrong shape.",
            self._backlog.misaligned(),
        )
        yield from (attempts, pending, misaligned)

    def _cache(self) -> Iterator[Metric]:
        stats = self._engine.stats
        for name, meaning, counts in (
            ("reads", "Lookups of a pod's shape.", {"hit": stats.hits, "miss": stats.misses}),
            (
                "writes",
                "Results for one shape on one node, by their fate.",
                {"kept": stats.kept, "discarded": stats.discarded},
            ),
        ):
            family = CounterMetricFamily(f"corefit_shape_cache_{name}", meaning, labels=["result"])
            for result, count in counts.items():
                family.add_metric([result], count)
            yield family
