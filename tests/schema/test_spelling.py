import datetime as dt
import re
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trinity_tf import InputError, compute_features
from trinity_tf.client import impression
from trinity_tf.logs.reader import read_log
from trinity_tf.logs.values import as_attribute_text, as_text
from trinity_tf.schema import spelling
from trinity_tf.schema.log_config import LogConfig
from trinity_tf.schema.spelling import other_spellings, spell, spell_attribute
from trinity_tf.serving.ranking import messages, ranking_pb2

ID = uuid.UUID("fe000000-0000-4000-8000-000000000001")
PIECES = [*'017.,-+eE []{}"aF\té', "e\u0301", "0", "True", "NULL", "\\N", "na", str(ID).upper()]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


def log_of(user_ids, **columns):
    times = [dt.datetime(2025, 3, 1, 10, minute) for minute in range(len(user_ids))]
    given = {"timestamp": times, "user_id": user_ids, "item_id": "a", "scenario": "s", "click": 1}
    return pl.DataFrame(given | columns)


@pytest.mark.parametrize(
    ("expected", "values"),
    [
        ("41", [41, 41.0, np.float32(41), np.int64(41), "41.0", "41.00", " 41 ", "4.1e1"]),
        ("12345678", [12345678.0, "1.2345678E7"]),
        ("0.00001", [1e-5, "1e-05", "1.0E-5"]),
        ("true", [True, np.True_, "True", "TRUE"]),
        (str(ID), [ID, ID.bytes, str(ID).upper(), str(ID).encode()]),
        ("zoë", ["zoe\u0308", "zoë".encode()]),
        ("ff00", [b"\xff\x00"]),
        ("", [None, float("nan"), pd.NA, pd.NaT, "\\N", "NULL", "null", " "]),
    ],
)
def test_one_value_has_one_spelling(expected, values):
    assert {spell(value) for value in values} == {expected}


@pytest.mark.parametrize("text", ["007", "7", "1.1", "1.10", "007.0", "12e345", "NA", "Home"])
def test_what_differs_stays_apart(text):
    assert spell(text) == text


@settings(max_examples=300)
@given(st.lists(texts | st.text(max_size=4), max_size=20))
def test_a_column_is_spelt_as_its_values_are(values):
    column = pl.Series(values, dtype=pl.String)
    assert as_text(column).fill_null("").to_list() == [*map(spell, values)]
    assert as_attribute_text(column).fill_null("").to_list() == [*map(spell_attribute, values)]
    for value in values:
        assert spell(spell(value)) == spell(value)
        if not re.search(spelling.IRREGULAR, value):
            assert (spell(value), spelling.why_not_an_id(value)) == (value, None)


@given(st.lists(st.floats()))
def test_a_float_is_spelt_alike_in_a_column_and_alone(values):
    column = pl.Series(values, dtype=pl.Float64)
    assert as_text(column).fill_null("").to_list() == [*map(spell, values)]


def test_other_spellings():
    assert other_spellings("true") == ["True", "TRUE"]
    assert other_spellings("12") == ["12.0"]
    assert other_spellings("sport") == []


def test_every_format_the_client_and_the_server_agree(tmp_path):
    typed = log_of([41.0], item_id=[ID.bytes], user_premium=True, item_brand_id=12.0)
    text = log_of(["41.0"], item_id=str(ID).upper(), user_premium="True", item_brand_id="12.0")
    typed.write_parquet(tmp_path / "log.parquet")
    text.write_csv(tmp_path / "log.csv")
    typed.with_columns(text["item_id"]).write_ndjson(tmp_path / "log.jsonl")
    expected = ("41", str(ID), "true", "12")
    for data in (*tmp_path.iterdir(), typed.to_pandas(), text.to_pandas()):
        log = read_log(data, LogConfig())
        assert log.select("user_id", "item_id", "user_premium", "item_brand_id").row(0) == expected
    for log in (typed, text):
        _, user, item, scenario, _, premium, brand = log.row(0)
        shown = impression(
            1, 10**18, user, item, scenario, user_premium=premium, item_brand_id=brand
        )
        (stored,), _ = messages.read_record(ranking_pb2.RecordRequest(impressions=[shown]))
        assert (stored.user_id, stored.item_id) == expected[:2]
        assert stored.user_attributes == '{"user_premium":"true"}'
        assert stored.item_attributes == '{"item_brand_id":"12"}'


def test_rows_with_no_user_are_guests_with_no_history(tmp_path):
    log_of(["\\N", "\\N", "NULL", "NULL", None, "", "NA", "NA"]).write_csv(tmp_path / "log.csv")
    table = compute_features(tmp_path)
    assert table["user_id"].isna().tolist() == [True] * 6 + [False] * 2
    assert table["1h_all_default_view"].tolist() == [0] * 7 + [1]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("7.31205E+17", "rounded by a spreadsheet"),
        ("1,23457E+11", "rounded by a spreadsheet"),
        ("7.312050000000001e+17", "too large to be an exact id"),
        ("731205000000000000.0", "too large to be an exact id"),
        (["a", "b"], "is a list"),
        ('["a"]', "is a list"),
        ("[a, b]", "is a list"),
        ({"id": 1}, "is a list or an object"),
    ],
)
def test_what_cannot_be_an_id_is_refused(tmp_path, value, cause):
    log_of(["[deleted]"], item_id=[value]).write_parquet(tmp_path / "log.parquet")
    with pytest.raises(InputError, match=f"row 1, column item_id: .*{cause}"):
        read_log(tmp_path, LogConfig())
