"""The devices that plugins offer through the kubelet, and who holds them."""
