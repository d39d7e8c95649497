"""The static report site. Each page stands alone, and needs no network."""
