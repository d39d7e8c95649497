"""Trinity's side of the races that run inside one process."""

from functools import partial

import numpy as np
import polars as pl

from benchmarks.speed.contenders import BATCH, CANDIDATES, main, median_seconds
from benchmarks.speed.contenders.polars_counts import checksum
from trinity_tf import Config
from trinity_tf.features.counter import Counter, layout_of
from trinity_tf.features.tables import tensor_blocks
from trinity_tf.logs.columns import attributes
from trinity_tf.logs.reader import read_log
from trinity_tf.logs.values import as_text
from trinity_tf.store.folder import RunFolder


def in_memory(data: str) -> dict:
    log = pl.read_parquet(data)
    sums = checksum(pl.concat(tensor_blocks(log)))
    return {"seconds": median_seconds(lambda: pl.concat(tensor_blocks(log)), 3), "sums": sums}


def train(data: str) -> dict:
    """From a table of raw counts and values: vocabularies, bins, encoding and calibration too."""
    from trinity_tf.models import training
    from trinity_tf.models.feed import Feed
    from trinity_tf.models.ranker import Ranker
    from trinity_tf.models.sampling import SAMPLE_ROWS, sample_of

    config = Config(training={"batch_size": BATCH, "epochs": 1})
    log = read_log(data, config.log)
    names = attributes(log.columns, config.log)
    numeric = {name for name in names if log[name].dtype.is_numeric()}
    log = log.with_columns(as_text(log[name]) for name in names)
    rows = pl.concat(Counter(log, layout_of(log, ["item_topic"])).features())
    rows = rows.with_columns(weight=1.0, shift=0.0, age=0, outdated=False)

    def once() -> None:
        rng, feed = np.random.default_rng(0), Feed([rows.lazy()], 0)
        sample, descent = rows, None
        if not feed.fits_in_memory:  # As the Trainer does.
            (sample,) = sample_of(feed.tables, SAMPLE_ROWS, rng)
            descent = partial(training.descend_through, feed, config.training, rng)
        ranker = Ranker.fit_shape(rows, names, numeric, config, None, sample)
        training.train(ranker, sample, config.training, rng, descent)

    return {"seconds": median_seconds(once, 1)}


def slate_request(root: str) -> tuple[RunFolder, dict]:
    from trinity_tf.components.artifacts import Examples
    from trinity_tf.components.scoring import load_ranker
    from trinity_tf.models.manifest import Manifest
    from trinity_tf.serving.requests import rank_request

    folder = RunFolder.open(root)
    examples = Examples.load(folder.root / folder.days()[-1].artifacts["Examples"])
    manifest = Manifest.of(load_ranker(folder.root / folder.require_serving().model).spec)
    return folder, rank_request(manifest, examples.scan("train").tail(CANDIDATES).collect())


def rank(root: str) -> dict:
    """The SavedModel on raw values, with its name matching, vocabularies and bins."""
    from trinity_tf.serving.servable import Servable

    folder, inputs = slate_request(root)
    servable = Servable(folder.models / str(folder.require_serving().version))
    return {"seconds": median_seconds(lambda: servable.predict("rank", inputs), 500, 50)}


if __name__ == "__main__":
    main(in_memory, train, rank)
