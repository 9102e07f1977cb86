"""The kubelet's admission of a pod: the allocator's answer, and the checks that come after it."""
