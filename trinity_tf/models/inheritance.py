"""Starting a model from its parent's weights."""

from typing import TYPE_CHECKING

import numpy as np

from trinity_tf.backend import tf
from trinity_tf.layers.bin_embedding import BinEmbedding
from trinity_tf.layers.bins import BinEdges, find_bins
from trinity_tf.models.sides import Token
from trinity_tf.models.weights import named_weights

if TYPE_CHECKING:
    from trinity_tf.models.ranker import Ranker


def inherit(child: "Ranker", parent: "Ranker") -> None:
    """Copies weights by position, then moves those of tokens by name and of bins by value."""
    weights, old_weights = named_weights(child), named_weights(parent)
    for name, weight in weights.items():
        if name in old_weights and not name.endswith("/table"):
            old_part = tuple(slice(size) for size in old_weights[name].shape)
            weight[old_part].assign(old_weights[name])

    new, old = child.embeddings, parent.embeddings
    _move_bins(new.counts, child.bins.tensor, old.counts, parent.bins.tensor)
    _move_bins(new.user.numbers, child.bins.user, old.user.numbers, parent.bins.user)
    _move_bins(new.item.numbers, child.bins.item, old.item.numbers, parent.bins.item)
    for name in ("user", "item"):
        side, old_side = getattr(child.spec, name), getattr(parent.spec, name)
        vocabularies = {
            f"embeddings/{name}/table": (side.tokens, old_side.tokens),
            f"embeddings/{name}_content/bags/table": (side.terms, old_side.terms),
        }
        for path in vocabularies.keys() & old_weights.keys():
            _move_tokens(weights[path], old_weights[path], *vocabularies[path])


def _move_bins(new: BinEmbedding, edges: BinEdges, old: BinEmbedding, old_edges: BinEdges) -> None:
    typical = edges.typical[: len(old_edges.edges)].T
    if typical.size:
        old_bins = find_bins(typical, np.ones(typical.shape, bool), old_edges.edges)
        new.inherit(old.steps.numpy(), old_bins.numpy().T.astype(int))


def _move_tokens(
    table: tf.Variable, old_table: tf.Variable, tokens: list[Token], old_tokens: list[Token]
) -> None:
    old_rows = {token: row for row, token in enumerate(old_tokens, 1)}
    rows = [0, *(old_rows.get(token, 0) for token in tokens)]
    table.assign(old_table.numpy()[rows])
