"""Offline: feeds files to the engine, and sums up what it decided."""
