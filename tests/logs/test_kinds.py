"""An attribute has one kind and one spelling, however its file was saved."""

import datetime as dt
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from trinity_tf.components.support.column_notes import describe_columns
from trinity_tf.errors import InputError
from trinity_tf.features.attributes import Attributes, find_attributes
from trinity_tf.features.clock import Clock
from trinity_tf.logs.content import read_terms, read_vectors
from trinity_tf.logs.reader import read_log
from trinity_tf.logs.values import as_text
from trinity_tf.schema.log_config import LogConfig

BASE = {"timestamp": "2025-07-20T12:00:00Z", "user_id": "u", "item_id": "i", "scenario": "s"}
TAGS = [["café", "b"], ["b"], []]
VECTORS = [[0.5, -1.25, 3.0], [0.0, 1e-3, 2.0], None]
PUBLISHED = [dt.datetime(2025, 7, 19, 12), dt.datetime(2025, 7, 21, 14), None]
PARIS = LogConfig(timezone="Europe/Paris")


def frame(**columns):
    return pd.DataFrame(BASE | {"click": [0, 1, 0]} | columns)


def saved(tmp_path, form):
    rows = frame(item_tags=TAGS, item_vector=VECTORS, item_published=PUBLISHED)
    path = tmp_path / ("log." + form.split()[-1])
    if form == "frame":
        return rows
    if form == "parquet":
        rows.to_parquet(path)
    elif form == "jsonl":
        rows.to_json(path, orient="records", lines=True, date_format="iso")
    elif form == "python csv":
        rows.to_csv(path, index=False)
    elif form == "numpy csv":
        arrays = {n: rows[n].map(np.array, "ignore") for n in ("item_tags", "item_vector")}
        rows.assign(**arrays).to_csv(path, index=False, date_format="%d.%m.%Y %H:%M")
    else:
        texts = {n: rows[n].map(json.dumps) for n in ("item_tags", "item_vector")}
        rows.assign(**texts).to_csv(path, index=False, sep=";", date_format="%m/%d/%Y %I:%M %p")
    return path


@pytest.mark.parametrize(
    "form", ["frame", "parquet", "jsonl", "python csv", "numpy csv", "json csv"]
)
def test_every_form_gives_the_same_content(tmp_path, form):
    log = read_log(saved(tmp_path, form), PARIS)
    found = find_attributes(log, PARIS)
    assert found.kinds == {"item_tags": "tags", "item_vector": "vector", "item_published": "time"}
    assert as_text(log["item_tags"]).to_list() == ['["b","café"]', '["b"]', None]
    vectors = read_vectors(as_text(log["item_vector"]), found.sizes["item_vector"])
    np.testing.assert_array_equal(vectors, np.array([*VECTORS[:2], [np.nan] * 3], np.float32))
    derived = Clock(timezone=PARIS.timezone, times=["item_published"]).derive(log)
    assert derived["item_published_age_s"].to_list() == [26 * 3600, -24 * 3600, None]
    assert derived["context_local_hour"].to_list() == ["14"] * 3


def test_declared_kinds_settle_what_text_cannot(tmp_path):
    kinds = {"item_tags": "tags", "item_title": "text", "item_v": "vector", "item_born": "time"}
    config = LogConfig(kinds=kinds)
    frame(
        item_tags=["39,68", "7", "68 | 39"],
        item_title=["Cats—and DOGS, cats!", "猫和狗", ""],
        item_v=["1 2", "3,4.5", "5;6"],
        item_born=["1753012800000", "1753012790", "1961-01-01"],
    ).to_csv(tmp_path / "log.csv", index=False)
    log = read_log(tmp_path / "log.csv", config)
    assert find_attributes(log, config).kinds == kinds
    assert read_terms(log["item_tags"], "tags")["term"].to_list() == ["39", "68", "7", "68", "39"]
    words = read_terms(log["item_title"], "text")["term"].to_list()
    assert words == ["cats", "and", "dogs", "猫", "和", "狗"]
    assert read_vectors(log["item_v"], 2).tolist() == [[1, 2], [3, 4.5], [5, 6]]
    ages = Clock(times=["item_born"]).derive(log)["item_born_age_s"].to_list()
    assert ages == [0, 10, 1753012800 + 3287 * 86_400]


def test_whole_numbers_are_tags_unless_their_lists_have_one_length():
    log = read_log(frame(item_a=[[3], [1, 2], [4]], item_b=[[0, 1], [1, 0], [1, 1]]), PARIS)
    assert find_attributes(log, PARIS).kinds == {"item_a": "tags", "item_b": "vector"}
    earlier = Attributes(kinds={"item_b": "tags"})
    assert find_attributes(log, PARIS, earlier).kinds["item_b"] == "tags"


@pytest.mark.parametrize("bad", [[0.5, 1.5], [0.5, float("inf"), 1.0]])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_bad_vector_is_named_by_row_and_column(tmp_path, bad, suffix):
    rows, path = frame(item_vector=[VECTORS[0], bad, VECTORS[1]]), tmp_path / f"log.{suffix}"
    getattr(rows, f"to_{suffix}")(path, index=False)
    with pytest.raises(InputError, match=r"row [23], column item_vector: .* numbers, 3 like the"):
        read_log(path, PARIS)


def test_the_first_day_says_how_each_column_was_taken_and_later_days_only_what_changed():
    config = LogConfig(outcomes=["like"])
    title = "five or more plain words"
    rows = frame(item_vector=VECTORS, item_title=title, context_device="tv", position=[1, -1, 2])
    log = read_log(rows.assign(like=0), config)
    found = find_attributes(log, config)
    assert log["position"].to_list() == [1, None, 2]
    assert describe_columns(log, found, config, None) == [
        "Taken as categories: item_title, context_device.",
        "Taken as vectors: item_vector (3 numbers).",
        "Taken as the slot shown, which ranking holds equal: position.",
        "Taken as reactions: like.",
        'If item_title holds text, write item_title = "text" under [log.kinds].',
    ]
    assert describe_columns(log, found, config, found) == []
    wider = log.with_columns(user_age=pl.lit(30))
    notes = describe_columns(wider, find_attributes(wider, config), config, found)
    assert notes == ["Taken as numbers: user_age."]
