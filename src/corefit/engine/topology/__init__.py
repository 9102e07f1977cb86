"""Each node's ledger, and the order of nodes for a pinned pod."""
