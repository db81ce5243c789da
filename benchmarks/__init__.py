"""Every feature's time and memory, beside the peers'. Run `make bench` on an idle machine."""
