"""Facts about the export's inputs, shared by its graph and by those who call it."""

MAX_COUNT = 1e30  # A count is at least 0, and less than this.

# The inputs of `rank` whose dimension 1 is the candidate.
BY_CANDIDATE = ("item_id", "card_type", "item_counts", "item_attributes")
