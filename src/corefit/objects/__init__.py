"""Kubernetes objects, cut down to what bears on placement."""
