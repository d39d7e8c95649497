"""The dense form of one export, loaded into the session of its SavedModel."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trinity_tf.backend import silenced, tf
from trinity_tf.models.dense.contents import CONTENTS_FILE, GRAPH_FILE, Contents
from trinity_tf.models.dense.shares import Floats, Shares
from trinity_tf.models.exported.requests import Inputs, Question
from trinity_tf.models.exported.servable import Servable
from trinity_tf.models.exported.signatures import MAX_COUNT, MAX_ROWS

# XLA compiles for one shape at a time, so candidates are scored in blocks of these sizes.
BLOCK_SIZES = (16, 32, 64, 112, 160, 208, 256)

_SCOPE = "dense"
_MAX_COUNT_BITS = np.float32(MAX_COUNT).view(np.uint32)


def has_dense_form(folder: Path) -> bool:
    return (folder / CONTENTS_FILE).exists()


def block_size(candidates: int) -> int:
    """The size that wastes least, among those that take the fewest blocks."""
    blocks = max(math.ceil(candidates / BLOCK_SIZES[-1]), 1)
    return next(size for size in BLOCK_SIZES if size * blocks >= candidates)


class DenseForm:
    """Safe to call from many threads. TensorFlow's part runs without the GIL."""

    def __init__(self, folder: Path, servable: Servable) -> None:
        self._contents = contents = Contents.model_validate_json(
            (folder / CONTENTS_FILE).read_bytes()
        )
        definition = tf.compat.v1.GraphDef.FromString((folder / GRAPH_FILE).read_bytes())
        with servable.graph.as_default() as graph:
            tables = {
                placeholder: graph.get_tensor_by_name(f"{table}:0")
                for placeholder, table in contents.tables.items()
            }
            tf.graph_util.import_graph_def(definition, tables, name=_SCOPE)

        def prepared(feeds: list[str], fetches: list[str]) -> Any:
            return servable.prepare(*([f"{_SCOPE}/{n}" for n in ns] for ns in (feeds, fetches)))

        self._user_cells = _Cells(contents.user_cells)
        self._item_cells = _Cells(contents.item_cells)
        read = prepared([contents.item_text], [contents.read_shares])
        self.shares = Shares(contents, lambda text: read(text)[0])
        self._score = prepared(
            [contents.user_text, contents.user_counts, contents.item_shares, contents.item_counts],
            list(contents.outputs.values()),
        )

    def rank(self, question: Question, size: int) -> Inputs | None:
        """The outputs of `rank`, or None for a question that only the SavedModel can judge.

        The first call with a `size` of block compiles for it, which takes a second or two.
        """
        contents, candidates = self._contents, len(question.item_ids)
        if not 0 < candidates <= MAX_ROWS:
            return None
        rows, user = math.ceil(candidates / size) * size, question.user
        user_counts = self._user_cells.aligned(user.cells, user.counts[None], 1)
        item_counts = self._item_cells.aligned(question.items.cells, question.items.counts, rows)
        item_shares = self.shares(question, rows)
        if user_counts is None or item_counts is None or item_shares is None:
            return None
        given = dict(zip(user.attribute_names, user.attributes.tolist(), strict=True))
        attributes = [given.get(name, b"") for name in contents.user_attributes]
        user_text = np.array([[question.user_id, question.scenario, *attributes]], object)
        blocks = [
            self._score(
                user_text, user_counts, item_shares[n : n + size], item_counts[n : n + size]
            )
            for n in range(0, rows, size)
        ]
        outputs = blocks[0] if len(blocks) == 1 else map(np.concatenate, zip(*blocks, strict=True))
        return {
            name: output[None, :candidates]
            for name, output in zip(contents.outputs, outputs, strict=True)
        }


class _Cells:
    """Puts counts that come by name into the model's own order."""

    def __init__(self, wanted: list[str]) -> None:
        self._wanted = wanted
        self._last: tuple[list[str], NDArray[np.intp]] = wanted, np.arange(len(wanted))

    def aligned(self, cells: Sequence[str], counts: NDArray[Any], rows: int) -> Floats | None:
        """[row, cell], with zeros for what `counts` lack. None if any is out of range."""
        padded = np.zeros((rows, len(cells) + 1), np.float32)
        padded[: len(counts), :-1] = counts
        # As bits, a negative float and NaN are both larger than any count.
        if padded.view(np.uint32).max() >= _MAX_COUNT_BITS:
            return None
        return padded.take(self._columns(list(cells)), axis=1)

    def _columns(self, cells: list[str]) -> NDArray[np.intp]:
        """Where each wanted cell is among `cells`, or one past the last."""
        known, columns = self._last
        if cells != known:
            positions = {name: position for position, name in enumerate(cells)}
            columns = np.array([positions.get(name, len(cells)) for name in self._wanted], np.intp)
            self._last = cells, columns
        return columns


@cache
def start_xla() -> None:
    """XLA announces its first compilation on stderr, whatever the log level."""
    with silenced():
        tf.function(tf.negative, autograph=False, jit_compile=True)(tf.zeros(1))
