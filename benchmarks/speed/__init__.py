"""Trinity beside its peers. `make bench` runs everything; docs/speed.md holds the tables."""
