import bz2
import datetime as dt
import gzip
import lzma

import pandas as pd
import polars as pl
import pytest
import zstandard
from polars.testing import assert_frame_equal

from tests.support import REPO
from trinity_tf import InputError
from trinity_tf.logs.reader import read_log
from trinity_tf.logs.writer import check_output, write_result
from trinity_tf.schema.log_config import LogConfig

SAMPLE = REPO / "data" / "sample.csv"
TEXT = SAMPLE.read_text(encoding="utf-8")
HEADER = "timestamp,user_id,item_id,scenario,click"


def read(tmp_path, content, name="log.csv", **config):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_log(tmp_path / name, LogConfig(**config))


def times(tmp_path, *cells, **config):
    rows = "".join(f'"{cell}",u,i,s,0\n' for cell in cells)
    return read(tmp_path, f"{HEADER}\n{rows}", **config)["timestamp"].to_list()


@pytest.fixture(scope="module")
def clean():
    return read_log(SAMPLE, LogConfig())


def test_the_sample(clean):
    assert clean.row(0) == (
        *(dt.datetime(2025, 7, 14, 8, tzinfo=dt.UTC), "007", "a1", "classic", "news"),
        *(1, 42.5, "r1", 34, "science"),
    )
    assert set(clean["user_id"]) == {"007", "7", "zoë"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.tsv", TEXT.replace(",", "\t")),
        ("log.csv", TEXT.replace(",", ";").replace(".", ",")),
        ("log.csv", "\ufeff" + TEXT.replace("\n", "\r\n")),
        ("log.csv", "Impressions, July\n\n" + TEXT.replace("\n", "\n,,,\n\n", 3)),
        ("log.csv", TEXT.replace("user_id", "User ID").replace("item_topic", "ItemTopic")),
        ("log.csv", TEXT.replace(",1,", ",TRUE,").replace(",0,,", ",0.0,NaN,")),
        ("log.csv", TEXT.replace(",", ", ")),
        ("log.csv", TEXT + TEXT.splitlines()[0]),
        ("log.csv.gz", gzip.compress(TEXT.encode())),
        ("log.csv.bz2", bz2.compress(TEXT.encode())),
        ("log.csv.xz", lzma.compress(TEXT.encode())),
        ("log.csv.zst", zstandard.compress(TEXT.encode())),
        ("log.jsonl", SAMPLE.with_suffix(".jsonl").read_bytes()),
        ("log.jsonl", SAMPLE.with_suffix(".jsonl").read_bytes().replace(b"null", b"NaN")),
    ],
    ids=range(14),
)
def test_other_spellings_of_the_sample_read_the_same(tmp_path, clean, name, content):
    assert_frame_equal(read(tmp_path, content, name), clean)


def test_a_dataframe_reads_like_its_file(clean):
    frame = pd.read_csv(SAMPLE, dtype={"user_id": str}, parse_dates=["timestamp"])
    assert_frame_equal(read_log(frame, LogConfig()), clean, check_dtypes=False)


@pytest.mark.parametrize(
    "cell",
    [
        *("1752480000", "1752480000000", "1752480000000000", "1752480000000000000", "1752480000.0"),
        *(
            "2025-07-14T10:00:00+02:00",
            "2025-07-14 08:00:00 UTC",
            "2025-07-14 17:00",
            "20250714170000",
        ),
        *("2025/07/14 17:00:00", "14.07.2025 17:00", "7/14/2025 5:00:00 PM", "14 Jul 2025 17:00"),
    ],
)
def test_one_instant_in_many_spellings(tmp_path, cell):
    expected = dt.datetime(2025, 7, 14, 8, tzinfo=dt.UTC)
    assert times(tmp_path, cell, timezone="Asia/Tokyo") == [expected]


def test_mixed_offsets_and_daylight_saving(tmp_path):
    cells = "2025-03-30 01:30", "2025-03-30 03:30", "2025-03-30T03:30:00-04:00"
    assert [t.hour for t in times(tmp_path, *cells, timezone="Europe/Paris")] == [0, 1, 7]


def test_an_ambiguous_date_needs_a_format(tmp_path):
    with pytest.raises(InputError, match="day first or month first.*timestamp_format"):
        times(tmp_path, "01/02/2024 10:00")
    assert times(tmp_path, "01/02/2024", timestamp_format="%d/%m/%Y")[0].month == 2


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1752480000,u,i,s,2", "row 4, column click: '2' is not 0, 1"),
        ("1752480000,u,,s,1", "row 4, column item_id: is empty"),
        ("9999-01-01,u,i,s,1", "row 4, column timestamp: '9999-01-01' is not a time"),
        ("1.75248E+12,u,i,s,1", "row 4, column timestamp"),
        ("1752480000,u,i,s,1,-3", "row 4, column duration_s: '-3'"),
        ("1752480000,u,i,s,1,3,1752470000", "row 4, column click_timestamp: is before"),
        ("1752480000,u,i,s,1,3,,x", "row 4: more cells than the header"),
        ('1752480000,"u,i,s,1', "row 4: unbalanced quote"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, row, message):
    with pytest.raises(InputError, match=f"log.csv: {message}"):
        read(tmp_path, f"{HEADER},duration_s,click_timestamp\n1752480000,u,i,s,0\n\n{row}\n")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", TEXT.replace("user_id", "uid"), "no column user_id .*uid.*log.columns"),
        ("log.csv", TEXT.replace("card_type", "Click"), "both mean click"),
        ("log.csv", TEXT.encode("utf-16"), "not UTF-8"),
        ("log.csv", HEADER, "no rows"),
        ("log.jsonl", '{"click": 1}\n{"click": ', "row 2: expected one JSON object"),
        ("log.parquet", b"PAR1 cut short", "cannot be read"),
        ("log.csv.gz", gzip.compress(TEXT.encode())[:90], "cannot be read"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read(tmp_path, content, name)


def test_mapped_names_win_over_our_own(tmp_path):
    text = "timestamp,uid,user_id,item_id,scenario,click,age\n1752480000,right,wrong,i,s,1,30"
    log = read(tmp_path, text, columns={"user_id": "uid", "user_age": "age"})
    assert log.select("user_id", "user_age").row(0) == ("right", 30)


def test_repeats_count_once_only_with_an_event_id(tmp_path):
    rows = "".join(f"1752480000,u,i,s,0,{event}\n" for event in ("a", "a", "", "", "NULL", "NULL"))
    assert read(tmp_path, f"{HEADER},event_id\n{rows}").height == 5
    assert read(tmp_path, f"{HEADER},other\n{rows}").height == 6


def test_large_ids_stay_exact_or_are_refused(tmp_path, clean):
    line = (
        '{"timestamp":1752480000,"user_id":9007199254740993,"item_id":1,"scenario":2,"click":true}'
    )
    assert read(tmp_path, line, "log.jsonl")["user_id"][0] == "9007199254740993"
    clean.with_columns(user_id=2.0**60).write_parquet(tmp_path / "log.parquet")
    with pytest.raises(InputError, match="column user_id: .* too large to be an exact id"):
        read_log(tmp_path / "log.parquet", LogConfig())


def test_a_folder_of_partitions_whose_types_differ(tmp_path, clean):
    for scenario, age, item in (("a%20b", 3.0, 7), ("c", "old", "07")):
        (folder := tmp_path / f"scenario={scenario}").mkdir()
        part = (
            clean.head(1).drop("scenario").with_columns(user_age=pl.lit(age), item_id=pl.lit(item))
        )
        part.write_parquet(folder / "part.parquet")
        (folder / "_SUCCESS").touch()
    log = read_log(tmp_path, LogConfig())
    assert log.select("scenario", "user_age", "item_id").rows() == [
        ("a b", "3", "7"),
        ("c", "old", "07"),
    ]


def test_a_result_never_joins_or_overwrites_the_log(tmp_path, clean):
    clean.write_parquet(tmp_path / "log.parquet")
    write_result([clean], tmp_path / "features.parquet")
    assert read_log(tmp_path, LogConfig()).height == clean.height
    check_output(tmp_path / "features.parquet")
    with pytest.raises(InputError, match="not one of Trinity's results"):
        check_output(tmp_path / "log.parquet")
