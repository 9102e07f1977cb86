"""What a rule is, the caches over rules, the scheduling cycle and the queue."""
