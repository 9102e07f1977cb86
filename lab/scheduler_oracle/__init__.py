"""Puts random clusters and pods to a real kube-scheduler, and writes down what it decided.

A case is `{name, objects, probes}`, and may add the `profile` of a KubeSchedulerConfiguration. A
probe is a pending `pod`, judged alone against the objects. Recording gives each an `expect`, with
the keys of `corefit explain -o json`. A lone feasible node is not scored, and the winner is left
out, since it is a random one of the highest totals.
"""
