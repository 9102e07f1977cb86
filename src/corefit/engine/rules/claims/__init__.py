"""Resource claims (DRA): which of the devices that drivers publish each pod gets."""
