# docs/install.md explains each value.

image:
  repository: ""  # required: where you pushed the image that the Dockerfile builds
  tag: ""  # by default the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

scheduler:
  enabled: true
  replicas: 2
  config: {}  # fields of a KubeSchedulerConfiguration
  legacyVolumeLimits: false
  resources:
    requests: {cpu: 500m, memory: 512Mi}
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

agent:
  manage: false  # true: pin containers on the nodes labelled corefit.dev/mode=manage
  devices: false  # true: read who holds which GPUs and NICs, and place pods by that
  burst: {}  # anything here makes the nodes' cgroups writable to the agent
  cachefit: {}
  dialect: corefit
  schedulerNames: []  # by default those of scheduler.config's profiles, or else corefit
  kubelet:
    rootDir: /var/lib/kubelet
    # Folders in rootDir that hold secrets, volumes or sockets. Each must exist.
    masked: [pods, pki, plugins, plugins_registry, pod-resources, device-plugins]
    configPaths: []  # its --config and --config-dir, if they are outside rootDir
  resources:
    # No CPU limit: a runtime that waits too long for the agent starts the container unpinned.
    requests: {cpu: 50m, memory: 96Mi}
    limits: {memory: 256Mi}
  priorityClassName: system-node-critical
  nodeSelector: {}
  tolerations: [{operator: Exists}]
  podAnnotations: {}
  seLinuxOptions: {}

podMonitor:
  enabled: false
  labels: {}
