"""Live: feeds watches to the engine, and carries out what it decides."""
