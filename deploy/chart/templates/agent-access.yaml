{{ include "corefit.account" (list . "corefit-agent") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: corefit-agent
  labels: {{- include "corefit.labels" . | nindent 4 }}
rules:
- {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
- apiGroups: [topology.node.k8s.io]
  resources: [noderesourcetopologies]
  verbs: [list, watch, create, patch]
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: corefit-agent
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "corefit.labels" . | nindent 4 }}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
---
# Every agent has the same account, so roles cannot tell them apart. Their tokens name the node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: corefit-agent
  labels: {{- include "corefit.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [topology.node.k8s.io]
      apiVersions: ["*"]
      resources: [noderesourcetopologies]
      operations: [CREATE, UPDATE]
    - apiGroups: [coordination.k8s.io]
      apiVersions: ["*"]
      resources: [leases]
      operations: [CREATE, UPDATE]
  matchConditions:
  - name: agent
    expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:corefit-agent"
  variables:
  - name: node
    expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
  validations:
  - expression: variables.node != ""
    reason: Forbidden
    message: the agent's token names no node; it must be the token of a pod
  - expression: >-
      request.resource.resource == "leases"
      ? object.metadata.name == "corefit-agent-" + variables.node
      && dyn(object).spec.?holderIdentity.orValue("") == variables.node
      : object.metadata.name == variables.node
    reason: Forbidden
    messageExpression: '"the agent of node " + variables.node + " may write only its own object and Lease"'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: corefit-agent
  labels: {{- include "corefit.labels" . | nindent 4 }}
spec:
  policyName: corefit-agent
  validationActions: [Deny]
