"""Puts random pods with resource claims to a real kube-scheduler, and writes down what they got.

A case is `{name, objects, probes}`. Its pods are created one after another, and one that is bound
keeps its devices. Recording gives each probe an `expect`: its `node` and `allocations`, or a
`message`.
"""
