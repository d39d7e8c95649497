"""The ranking service's events: where they are stored, and each replica's counts of them."""
