# Eight GPUs, four on each NUMA node.
nvidia.com/gpu:
- {id: gpu0, numa: [0]}
- {id: gpu1, numa: [0]}
- {id: gpu2, numa: [0]}
- {id: gpu3, numa: [0]}
- {id: gpu4, numa: [1]}
- {id: gpu5, numa: [1]}
- {id: gpu6, numa: [1]}
- {id: gpu7, numa: [1]}
