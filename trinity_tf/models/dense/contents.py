"""What an export holds for the dense form, beside the SavedModel. TF Serving reads neither file."""

from pydantic import BaseModel

GRAPH_FILE = "assets.extra/dense.pb"
CONTENTS_FILE = "assets.extra/dense.json"


class Contents(BaseModel):
    """The names of the graph's tensors, and the order of their columns."""

    item_text: str  # [item, id, card type and attribute]
    read_shares: str  # [item, share], what the graph makes of that text.

    user_text: str  # [1, id, scenario and attribute]
    user_counts: str  # [1, cell]
    item_counts: str  # [candidate, cell]
    item_shares: str  # [candidate, share]
    outputs: dict[str, str]

    user_attributes: list[str]
    item_attributes: list[str]
    user_cells: list[str]
    item_cells: list[str]
    age_columns: dict[str, int]  # The items' ages, and where in a share each belongs.
    tables: dict[str, str]  # Placeholders for the SavedModel's vocabularies, and their names there.
