"""A whole model: built from rows or from its parent, scored on tables, saved and loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from trinity_tf.backend import keras, tf
from trinity_tf.config import Config, ModelConfig
from trinity_tf.layers.bin_embedding import BinEmbedding
from trinity_tf.layers.bins import BinEdges, EqualFrequencyBins
from trinity_tf.layers.heads import Heads
from trinity_tf.models.blockwise import Blockwise
from trinity_tf.models.encoder import Batch, Bins, Encoder, TableReader
from trinity_tf.models.networks import build_network
from trinity_tf.models.spec import Spec

_BLOCK_CELLS = 2**23
_BIN_ROWS = 30_000


class Ranker:
    """The encoder, the network and the heads for one spec."""

    def __init__(self, spec: Spec, bins: Bins, dropout: float = 0) -> None:
        self.spec, self.bins = spec, bins
        self.encoder = Encoder(spec, bins)
        self.network = build_network(spec, dropout)
        self.heads = Heads(spec.class_seconds, spec.model.satisfied_class, spec.model.score)
        self._read = TableReader(spec)
        self._encode = Blockwise(lambda values: self.encoder(*values))
        self._logits = Blockwise(self.network)
        self._predict = Blockwise(lambda values: self.score(*values))
        blank = self.encode(pl.DataFrame({"scenario": [""], "card_type": [""]}))
        self._inputs = list(blank)
        self.network(blank)  # Creates the weights.

    @classmethod
    def fit_shape(
        cls,
        rows: pl.DataFrame,
        attributes: list[str],
        numeric: set[str],
        config: Config,
        parent: "Ranker | None",
        sample: pl.DataFrame | None = None,
    ) -> "Ranker":
        """A model for `rows`, which keeps all that `parent` has learned.

        If `rows` lack the counts, a `sample` of them must have those.
        """
        sample = rows if sample is None else sample
        known = parent.spec if parent else Spec(model=config.model)
        spec = known.grown(rows, attributes, numeric, config, sample.columns)
        bins = Bins.fit(spec, sample.gather_every(sample.height // _BIN_ROWS + 1))
        ranker = cls(spec, bins, config.training.dropout)
        if parent:
            ranker._inherit(parent)
        return ranker

    def encode(self, rows: pl.DataFrame) -> Batch:
        """The network's inputs for a table of examples, as arrays."""
        return self._encode(self._values(rows), rows.height)

    def logits(self, batch: Batch) -> Any:
        return self._logits([{name: batch[name] for name in self._inputs}], len(batch["card"]))

    def predict(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The export's outputs, one row for each of a table of examples."""
        return pl.DataFrame(self._predict(self._values(rows), rows.height))

    def score(self, *values: Any) -> dict[str, tf.Tensor]:
        """The whole model, on the encoder's arguments."""
        return self.heads(self.network(self.encoder(*values)))

    def save(self, folder: Path) -> None:
        (folder / "spec.json").write_text(self.spec.model_dump_json(), encoding="utf-8")
        arrays = {name: weight.numpy() for name, weight in self.named_weights().items()}
        for side, fitted in asdict(self.bins).items():
            arrays |= {f"bins/{side}/{name}": array for name, array in fitted.items()}
        np.savez(folder / "weights.npz", **arrays)

    @classmethod
    def load(cls, folder: Path, dropout: float = 0) -> "Ranker":
        spec = Spec.model_validate_json((folder / "spec.json").read_bytes())
        with np.load(folder / "weights.npz") as arrays:
            edges = (
                BinEdges(*(arrays[f"bins/{side.name}/{part.name}"] for part in fields(BinEdges)))
                for side in fields(Bins)
            )
            ranker = cls(spec, Bins(*edges), dropout)
            for name, weight in ranker.named_weights().items():
                weight.assign(arrays[name])
        return ranker

    def named_weights(self) -> dict[str, tf.Variable]:
        """Weights by their path through the layers, such as `extractor/gate/kernel`."""
        return {path: vars(layer)[name] for path, layer, name in _weights(self.network, "")}

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Makes the weights constants, so that a graph traced meanwhile can fold them."""
        places = [
            (vars(layer), name, vars(layer)[name]) for _, layer, name in _weights(self.network, "")
        ]
        try:
            for attributes, name, weight in places:
                attributes[name] = tf.constant(weight.numpy())
            yield
        finally:
            for attributes, name, weight in places:
                attributes[name] = weight

    def _values(self, rows: pl.DataFrame) -> Iterator[Any]:
        size = max(_BLOCK_CELLS // len(self.spec.user_cells), 256)
        return map(self._read, list(rows.iter_slices(size)) or [rows])

    def _inherit(self, parent: "Ranker") -> None:
        """Copies weights by position, then moves those of tokens by name and of bins by value."""
        old_weights = parent.named_weights()
        for name, weight in self.named_weights().items():
            if name in old_weights and not name.endswith("/table"):
                old = old_weights[name]
                weight[tuple(slice(size) for size in old.shape)].assign(old)
        new, old = self.network, parent.network
        _move_bins(new.counts.embedding, old.counts.embedding, self.bins.tensor, parent.bins.tensor)
        for side in ("user", "item"):
            layer, old_layer = getattr(new, side), getattr(old, side)
            edges = getattr(self.bins, side), getattr(parent.bins, side)
            _move_bins(layer.numbers, old_layer.numbers, *edges)
            rows = {token: n for n, token in enumerate(getattr(parent.spec, side).tokens, 1)}
            kept = [0, *(rows.get(token, 0) for token in getattr(self.spec, side).tokens)]
            layer.table.assign(old_layer.table.numpy()[kept])


def _move_bins(
    layer: BinEmbedding, old: BinEmbedding, edges: BinEdges, old_edges: BinEdges
) -> None:
    typical = edges.typical[: len(old_edges.edges)].T
    if typical.size:
        old_bins = EqualFrequencyBins(old_edges)(typical, np.ones(typical.shape, bool))
        layer.inherit(old.steps.numpy(), old_bins.numpy().T.astype(int))


def _weights(
    layer: keras.layers.Layer, prefix: str
) -> Iterator[tuple[str, keras.layers.Layer, str]]:
    """Each weight's path, its layer, and its attribute there."""
    for name, value in vars(layer).items():
        if name.startswith("_"):
            continue
        if isinstance(value, tf.Variable):
            yield prefix + name, layer, name
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, keras.layers.Layer):
                yield from _weights(child, f"{prefix}{child.name}/")


def same_network(one: ModelConfig, other: ModelConfig) -> bool:
    """Whether weights trained under one config fit the other."""
    outputs_only = {"score", "satisfied_class"}
    return one.model_dump(exclude=outputs_only) == other.model_dump(exclude=outputs_only)
