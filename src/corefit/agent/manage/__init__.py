"""`--mode manage`: the agent picks each container's CPUs, and the runtime applies them.

`core` decides, from the `requests` of pods and the runtime's `containers`, and asks `cachefit` for
CPUs. `shell` connects it to NRI, through `translate`, and to the cgroup `files`.
"""
