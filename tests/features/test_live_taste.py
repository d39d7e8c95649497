import numpy as np
import polars as pl
import pytest

from trinity_tf.features.live_taste import History, LiveTaste
from trinity_tf.features.taste import MAX_VIEWS, Contents, Trail, taste_cells
from trinity_tf.schema.features import Taste


@pytest.mark.parametrize(
    "taste",
    [Taste(attribute="item_x", kind="tags"), Taste(attribute="item_x", kind="vector", size=2)],
)
def test_a_long_history_with_gaps_and_a_full_cache_give_the_cells_of_the_whole(taste):
    rng = np.random.default_rng(0)
    texts = ["", ",", *(f"{rng.integers(9)},{rng.integers(9)}" for _ in range(40))]
    values = np.array([text.encode() for text in texts], object)
    whole, live = Contents(taste), LiveTaste(taste, cache_bytes=20_000)
    numbers = whole.add(pl.Series(texts))
    long = 6 * MAX_VIEWS
    for size, empty_share in ((3, 0), (MAX_VIEWS + 1, 0), (long, 0), (long, 0.7), (long, 0.95)):
        histories, trails = [], []
        for _ in ("views", "clicks"):
            time = np.sort(rng.integers(100, size=size))
            row = np.where(rng.random(size) < empty_share, 1, rng.integers(len(texts), size=size))
            histories.append(History(time, row))
            kept, first = numbers[row] > 0, np.zeros(len(texts), int)
            trails.append(Trail(time[kept], numbers[row][kept], first, first + kept.sum()))
        expected = taste_cells(whole, *trails, numbers).T
        assert expected.any()
        np.testing.assert_allclose(
            live.cells(*histories, values.take, values.tolist()), expected, atol=1
        )
    for number in range(30):  # Candidates that are described once, and never again.
        live.cells(*histories, values.take, [b"%d,%d" % (number, n) for n in range(20)])
        assert live.nbytes < 30_000
