"""The machine, and the formats that describe one."""
