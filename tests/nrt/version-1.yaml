# Version 1 of our attributes, which must always open. The second object has them deflated.
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata: {name: worker}
attributes:
- {name: topologyManagerPolicy, value: restricted}
- {name: topologyManagerScope, value: pod}
- {name: nodeTopologyPodsFingerprint, value: pfp0v00156ff8bbe65f1a934}
- {name: nodeTopologyPodsFingerprintMethod, value: all}
- {name: corefit.dev/version, value: '1'}
- {name: corefit.dev/machine, value: '{"cores":["0,4","1,5","2,6","3,7"],"distances":{"0":[10,21],"1":[20,10]},"hugepages":{"0":{"2097152":16},"1":{"2097152":16}},"isolated":"","l3":["0-1,4-5","2-3,6-7"],"l3Ids":[0,8],"numa":{"0":"0-1,4-5","1":"2-3,6-7"},"online":"0-7","slow":"","socketIds":[0,1],"sockets":["0-1,4-5","2-3,6-7"],"version":1}'}
- {name: corefit.dev/memory, value: '{"0":4294967296,"1":4294967296}'}
- {name: corefit.dev/settings, value: '{"cpu_options":["full-pcpus-only"],"reserved_cpus":"0,4","reserved_memory":[[0,"memory",104857600]],"static_memory":true,"topology_policy":"restricted","topology_scope":"pod"}'}
- {name: corefit.dev/ledger, value: '{"assumptions":["a prediction missed"],"books":{"groups":{"0":[0,1],"1":[0,1]},"used":[[1,"memory",2147483648]]},"pods":{"default/db":{"containers":[{"cpus":"1,5","name":"setup","role":"init"},{"cpus":"1,5","memory":[["memory",[0,1],[1073741824,1073741824]]],"name":"db"}],"uid":"2998adb2"},"web/front":{"uid":"feeae597"}},"shared":"0,2-4,6-7"}'}
zones:
- name: node-0
  type: Node
  parent: socket-0
  costs:
  - {name: node-0, value: 10}
  - {name: node-1, value: 21}
  attributes:
  - {name: memory set, value: '0'}
  - {name: shared cpuset, value: ''}
  - {name: reserved cpuset, value: '0,4'}
  resources:
  - {name: cpu, capacity: '4', allocatable: '2', available: '0'}
  - {name: memory, capacity: '4261412864', allocatable: '4156555264', available: '4156555264'}
  - {name: hugepages-2Mi, capacity: '33554432', allocatable: '33554432', available: '33554432'}
- name: node-1
  type: Node
  parent: socket-1
  costs:
  - {name: node-0, value: 20}
  - {name: node-1, value: 10}
  attributes:
  - {name: memory set, value: '1'}
  - {name: shared cpuset, value: '2-3,6-7'}
  resources:
  - {name: cpu, capacity: '4', allocatable: '4', available: '4'}
  - {name: memory, capacity: '4261412864', allocatable: '4261412864', available: '2113929216'}
  - {name: hugepages-2Mi, capacity: '33554432', allocatable: '33554432', available: '33554432'}
- name: l3-0
  type: L3 cache
  parent: socket-0
  attributes:
  - {name: shared cpuset, value: ''}
  - {name: reserved cpuset, value: '0,4'}
  resources:
  - {name: cpu, capacity: '4', allocatable: '2', available: '0'}
- name: l3-8
  type: L3 cache
  parent: socket-1
  attributes:
  - {name: shared cpuset, value: '2-3,6-7'}
  resources:
  - {name: cpu, capacity: '4', allocatable: '4', available: '4'}
- name: socket-0
  type: socket
  parent: root
  attributes:
  - {name: memory set, value: '0'}
  - {name: shared cpuset, value: ''}
  - {name: reserved cpuset, value: '0,4'}
  resources:
  - {name: cpu, capacity: '4', allocatable: '2', available: '0'}
  - {name: memory, capacity: '4261412864', allocatable: '4156555264', available: '4156555264'}
  - {name: hugepages-2Mi, capacity: '33554432', allocatable: '33554432', available: '33554432'}
- name: socket-1
  type: socket
  parent: root
  attributes:
  - {name: memory set, value: '1'}
  - {name: shared cpuset, value: '2-3,6-7'}
  resources:
  - {name: cpu, capacity: '4', allocatable: '4', available: '4'}
  - {name: memory, capacity: '4261412864', allocatable: '4261412864', available: '2113929216'}
  - {name: hugepages-2Mi, capacity: '33554432', allocatable: '33554432', available: '33554432'}
- name: root
  type: virtual node
  attributes:
  - {name: memory set, value: '0,1'}
  - {name: shared cpuset, value: '2-3,6-7'}
  - {name: reserved cpuset, value: '0,4'}
  resources:
  - {name: cpu, capacity: '8', allocatable: '6', available: '4'}
  - {name: memory, capacity: '8522825728', allocatable: '8417968128', available: '6270484480'}
  - {name: hugepages-2Mi, capacity: '67108864', allocatable: '67108864', available: '67108864'}
---
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata: {name: worker}
attributes:
- {name: topologyManagerPolicy, value: restricted}
- {name: topologyManagerScope, value: pod}
- {name: nodeTopologyPodsFingerprint, value: pfp0v00156ff8bbe65f1a934}
- {name: nodeTopologyPodsFingerprintMethod, value: all}
- {name: corefit.dev/version, value: '1'}
- {name: corefit.dev/machine, value: eJx1j00OgjAQhe8y62nSaflRbuAZDAsCDTbW1lDQBeHuDkWJLtxMOm++mfc6QxsGE6E6g8QMEAhzrgoLrhpLqBE6G8fGtys1g2SUJCriAfFbSSRZLwiXqTf3pt+pGZQ8lpQrqKhYEvwrsWZjcM1oOqiA7ZxOMQRhJlIIobEQKYLTp24NKfHAnZ9uzdvlC2eDfYVvB++sN4koeRpdeG42MbRXM37urf/YlPjX/WGGaIPn1MsLcbJNIw==}
- {name: corefit.dev/memory, value: '{"0":4294967296,"1":4294967296}'}
- {name: corefit.dev/settings, value: '{"cpu_options":["full-pcpus-only"],"reserved_cpus":"0,4","reserved_memory":[[0,"memory",104857600]],"static_memory":true,"topology_policy":"restricted","topology_scope":"pod"}'}
- {name: corefit.dev/ledger, value: eJxdj81uwjAQhF8F7XkRsTEk4VUiHxy8aa0S2/KPqgrl3bsGRKXe5tsZe2fvYHKuaywu+AyXCcwuJrLu2ga71eVMFjTCHMIX+3f4SKHGh+o43qFgU7zUhlBb/jJNAmGlNaQfQClUr4bjWQ26JWKwj+eWFlNv5WDnRtfgi3GeUivBGCsLEHgCBG9WYshUamRM4dbQeVdgw3/Z11Ju8N7/LDmJrj/2SgxS4Z/UWr//5yIbU3V8AMhxHIydJW+Ab5oPS+KCrejTXogMncYeNvbzp0ntauhQ7hWe9zz+BYdNZ+E=}
zones: []
