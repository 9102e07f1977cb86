"""How much quota? The controller, as a function of samples and time."""
