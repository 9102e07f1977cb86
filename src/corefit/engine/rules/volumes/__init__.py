"""The four rules about volumes, and the state that they share."""
