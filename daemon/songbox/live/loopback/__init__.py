"""`songbox check --loopback`: plays test sounds through a cable, and measures the whole loop."""
