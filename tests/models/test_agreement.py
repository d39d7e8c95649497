"""The export and the trainer agree on every value, those on a bin's edge above all."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from trinity_tf.features.layout import Layout
from trinity_tf.models.exported.graph import export
from trinity_tf.models.exported.requests import flat_request
from trinity_tf.models.exported.servable import Servable
from trinity_tf.models.ranker import Ranker

CELLS = Layout(["home"], ["news"]).tensor_cells
NUMBERS = [f"user_number{n}" for n in range(4)]


def table(counts, numbers):
    return pl.DataFrame(
        dict(zip(CELLS, np.int32(counts).T, strict=True)) | dict(zip(NUMBERS, numbers, strict=True))
    ).with_columns(
        **{name: pl.lit(name) for name in ("user_id", "item_id")},
        scenario=pl.lit("home"),
        card_type=pl.lit("news"),
    )


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """Only even values were seen, so every odd one lies on an edge. Each bin matters much."""
    rng = np.random.default_rng(0)
    numbers = (2 * rng.integers(-4, 5, (len(NUMBERS), 200)) + [[0], [1], [0], [1]]).astype(str)
    rows = table(2 * rng.integers(9, size=(200, len(CELLS))), numbers)
    rows = rows.with_columns(click=pl.int_range(pl.len()) % 2)
    ranker = Ranker.for_examples(rows)
    for weight in ranker.trainable_weights:
        weight.assign(rng.normal(0, 0.15, weight.shape))
    folder = tmp_path_factory.mktemp("export")
    return ranker, export(ranker, folder), Servable(folder)


def assert_agreement(both, rows):
    ranker, manifest, servable = both
    served = servable.predict("serving_default", flat_request(manifest, rows))["p_click"]
    assert_allclose(served, ranker.score(rows)["p_click"], rtol=1e-4, atol=1e-6)
    return served


def test_on_every_edge(both):
    values = np.arange(18)
    rows = table(values[:, None].repeat(len(CELLS), 1), [(values - 9).astype(str)] * len(NUMBERS))
    assert assert_agreement(both, rows).std() > 0.01


near_an_edge = st.builds(
    lambda edge, step: f"{edge + step:.12f}",
    st.integers(-9, 9),
    st.sampled_from([0, 1e-12, 1.2e-7, -1.2e-7, 2.4e-7, 5e-7]),
)
long_numbers = st.builds(
    "{}.{}".format, st.integers(-9, 9), st.text("09", min_size=25, max_size=70)
)
numbers = near_an_edge | long_numbers | st.floats().map(repr) | st.sampled_from(["1e-40", "-1e-40"])


@settings(max_examples=100)
@given(
    st.lists(st.integers(0, 18), min_size=len(CELLS), max_size=len(CELLS)),
    st.lists(numbers.map(lambda text: [text]), min_size=len(NUMBERS), max_size=len(NUMBERS)),
)
def test_on_any_counts_and_numbers(both, counts, numbers):
    assert_agreement(both, table([counts], numbers))
