"""KubeSchedulerConfiguration."""
