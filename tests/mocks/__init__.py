"""Mock services: real HTTP on loopback, with the limits and faults of the real ones."""
