"""Which node? Objects go in and decisions come out."""
