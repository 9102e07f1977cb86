"""NodeResourceTopology, to and from a ledger."""
