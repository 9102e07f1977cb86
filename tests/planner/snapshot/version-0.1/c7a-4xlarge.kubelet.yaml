kubeletconfig:
  cpuManagerPolicy: static
  reservedSystemCPUs: '0'
  topologyManagerPolicy: single-numa-node
