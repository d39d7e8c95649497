"""Trinity's side of the races that run inside one process."""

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


def slate_request(root: str) -> tuple[RunFolder, dict]:
    from trinity_tf.components.artifacts import Examples
    from trinity_tf.models.exported.manifest import Manifest
    from trinity_tf.models.exported.requests import rank_request
    from trinity_tf.models.loading import load_ranker

    folder = RunFolder.open(root)
    examples = Examples.load(folder.root / folder.days()[-1].artifacts["Examples"])
    manifest = Manifest.of(load_ranker(folder.root / folder.require_serving().model).spec)
    return folder, rank_request(manifest, examples.scan("train").tail(CANDIDATES).collect())


def rank(root: str) -> dict:
    """The SavedModel on raw values, with its name matching, vocabularies and bins."""
    from trinity_tf.models.exported.servable import Servable

    folder, inputs = slate_request(root)
    servable = Servable(folder.models / str(folder.require_serving().version))
    return {"seconds": median_seconds(lambda: servable.predict("rank", inputs), 500, 50)}


if __name__ == "__main__":
    main(in_memory, train, rank)
