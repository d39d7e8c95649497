"""A simulated product migration, from a classic surface to a copilot surface."""
