"""Which CPUs? A ledger for each node, and the policies that make offers from it."""
