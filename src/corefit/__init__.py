"""Topology-aware CPU placement for Kubernetes."""
