"""The kinds of attribute, and the ones that follow from a row's time."""

from typing import Literal

# A context attribute is a fact of one request, and is never stored as a user's or an item's.
PREFIXES = ("user_", "item_", "context_")
PER_REQUEST = ("user_", "context_")  # Sent once, and not for each candidate.

Kind = Literal["number", "category", "tags", "text", "vector", "time"]

LOCAL_HOUR = "context_local_hour"


def age_of(time_attribute: str) -> str:
    """The name under which a model takes the seconds from that time to the impression."""
    return f"{time_attribute}_age_s"
