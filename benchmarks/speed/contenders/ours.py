"""Trinity's side of the races that run inside one process."""

from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from benchmarks.speed.contenders import BATCH, CANDIDATES, main, median_seconds
from benchmarks.speed.contenders.polars_counts import checksum
from trinity_tf import Config
from trinity_tf.features.attributes import features_to_count, find_attributes
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.features.tensor import tensor_blocks
from trinity_tf.logs.reader import read_log
from trinity_tf.logs.values import as_text
from trinity_tf.runs.folder import RunFolder

if TYPE_CHECKING:
    from trinity_tf.models.exported.requests import Question


def in_memory(data: str) -> dict:
    log = pl.read_parquet(data)
    sums = checksum(pl.concat(tensor_blocks(log)))
    return {"seconds": median_seconds(lambda: pl.concat(tensor_blocks(log)), 3), "sums": sums}


def train(data: str) -> dict:
    """From a table of raw counts and values: vocabularies, bins, encoding and calibration too."""
    from trinity_tf.models import training
    from trinity_tf.models.feed import Feed
    from trinity_tf.models.spec import Spec

    config = Config(training={"batch_size": BATCH, "epochs": 1})
    log = read_log(data, config.log)
    attributes = find_attributes(log, config.log)
    log = log.with_columns(as_text(log[name]) for name in attributes.names)
    layout = layout_of(log, features_to_count(attributes, config))
    rows = pl.concat(EventCounter(log, layout).features())
    rows = rows.with_columns(weight=1.0, shift=0.0, age=0, outdated=False)

    def once() -> None:
        training.train(Spec.empty(config), Feed([rows.lazy()], 0), attributes, config)

    return {"seconds": median_seconds(once, 1)}


def slates(root: str, count: int) -> tuple[Path, list["Question"]]:
    """The serving version's folder, and questions made of the log's last rows."""
    from trinity_tf.components.artifacts import Examples
    from trinity_tf.models.exported.manifest import MANIFEST_FILE, Manifest
    from trinity_tf.models.exported.requests import slate_question

    folder = RunFolder.open(root)
    export = folder.models / str(folder.require_serving().version)
    manifest = Manifest.model_validate_json((export / MANIFEST_FILE).read_bytes())
    examples = Examples.load(folder.root / folder.days()[-1].artifacts["Examples"])
    rows = examples.scan("train").tail(count * CANDIDATES).collect()
    return export, [slate_question(manifest, slate) for slate in rows.iter_slices(CANDIDATES)]


def rank(root: str, form: str) -> dict:
    """What the ranking service runs, from named counts and text, for 20 users in turn.

    `compiled` is its steady state, with the items' shares cached. The SavedModel comes first.
    """
    from trinity_tf.models.dense.form import block_size
    from trinity_tf.models.dense.served import ServedModel
    from trinity_tf.models.exported.requests import rank_inputs

    export, questions = slates(root, 20)
    model, turns = ServedModel(export, print), cycle(questions)
    if form == "compiled":
        model.compile(block_size(CANDIDATES), questions[0])
        if not model.sizes:
            raise RuntimeError("the dense form was not compiled")
    calls = {
        "compiled": lambda: model.rank(next(turns)),
        "SavedModel": lambda: model.servable.predict("rank", rank_inputs(next(turns))),
    }
    return {"seconds": median_seconds(calls[form], 500, 50)}


if __name__ == "__main__":
    main(in_memory, train, rank)
