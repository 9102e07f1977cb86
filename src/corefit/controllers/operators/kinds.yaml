# The operators' kinds that can be described as data, in the format of `--kinds`.

- group: apps.openshift.io
  kind: DeploymentConfig
  pods:
    - {replicas: spec.replicas, template: spec.template}

- group: apps.kruise.io
  kind: [CloneSet, StatefulSet]
  pods:
    - {replicas: spec.replicas, template: spec.template, claims: spec.volumeClaimTemplates}

- group: apps.kruise.io
  kind: DaemonSet
  pods:
    - {perNode: true, template: spec.template}

- group: apps.kruise.io
  kind: BroadcastJob
  job: true
  suspend: spec.paused
  pods:
    - {perNode: true, template: spec.template}

- group: kubeflow.org
  kind: [TFJob, MPIJob, XGBoostJob, PaddleJob, JAXJob, MXJob]
  job: true
  suspend: spec.runPolicy.suspend
  gang: spec.runPolicy.schedulingPolicy
  minAvailable: spec.runPolicy.schedulingPolicy.minAvailable
  pods:
    - &replica-specs
      each: spec.tfReplicaSpecs
      replicas: replicas
      template: template
      labels:
        training.kubeflow.org/job-name: $name
        training.kubeflow.org/replica-type: $part
    - {<<: *replica-specs, each: spec.mpiReplicaSpecs}
    - {<<: *replica-specs, each: spec.xgbReplicaSpecs}
    - {<<: *replica-specs, each: spec.paddleReplicaSpecs}
    - {<<: *replica-specs, each: spec.jaxReplicaSpecs}
    - {<<: *replica-specs, each: spec.mxReplicaSpecs}

- group: kubeflow.org
  kind: PyTorchJob
  job: true
  suspend: spec.runPolicy.suspend
  gang: spec.runPolicy.schedulingPolicy
  minAvailable: spec.runPolicy.schedulingPolicy.minAvailable
  pods:
    - {<<: *replica-specs, each: spec.pytorchReplicaSpecs}
