"""Plays pods to a real kubelet on a made-up machine, and writes down what it decided.

A case is `{name, machine, kubeletConfig, steps}`, and a step `{"add": pod}` or `{"remove": name}`.
It may add `hugepages` (NUMA node to page size to pages) and `startState` (checkpoint files by
name). Recording gives each `add` an `expect`, and the case its `kubeletVersion` (1.34 where there
is none), its `reserved` CPUs and its final `state`; or `refused`,
if the kubelet would not start.

No container ever starts, so every value is the one chosen at admission. Needs Linux, util-linux
and permission to create user namespaces.
"""
