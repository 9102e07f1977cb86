"""NRI, the container runtime's plugin interface: its messages, their framing, and a session."""
