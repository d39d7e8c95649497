"""Finding candidates in the live catalogue, and in its pool of new items."""
