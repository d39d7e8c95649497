"""Facts about the export's inputs, shared by its graph and by those who call it."""

MODEL_NAME = "trinity"

MAX_ROWS = 20_000  # Rows, or users × candidates.
MAX_DESCRIBE_ROWS = 64  # Each is answered with the whole manifest.
MAX_COUNT = 1e30  # A count is at least 0, and less than this.

# The inputs of `rank` whose dimension 1 is the candidate.
BY_CANDIDATE = ("item_id", "card_type", "item_counts", "item_attributes")
