"""Whom to evict so that a pod fits."""
