import datetime as dt

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from trinity_tf import InputError
from trinity_tf.logs.reader import read_parts
from trinity_tf.logs.timestamps import as_instant
from trinity_tf.schema.log_config import LogConfig

TEN = dt.datetime(2025, 3, 1, 10, tzinfo=dt.UTC)


def instants(*cells, **config):
    return as_instant(pl.Series(cells), LogConfig(**config)).to_list()


@pytest.mark.parametrize("kind", [int, str, float])
@pytest.mark.parametrize(
    ("number", "pattern"),
    [
        (2025030110, "%Y%m%d%H"),
        (202503011000, "%Y%m%d%H%M"),
        (2503011000, "%y%m%d%H%M"),
        (25030110, "%y%m%d%H"),
    ],
)
def test_a_stamp_needs_its_format(kind, number, pattern):
    with pytest.raises(InputError, match=f'log.timestamp_format, such as "{pattern}"'):
        instants(kind(number))
    assert instants(kind(number), timestamp_format=pattern) == [TEN]


def test_one_bad_cell_does_not_make_epochs_of_the_rest():
    with pytest.raises(InputError, match="timestamp_format"):
        instants(*["2025030110"] * 20, "0", "soon")
    assert instants(20250301, 0) == [TEN.replace(hour=0), None]


@pytest.mark.parametrize("kind", [int, str])
@pytest.mark.parametrize(
    "number", [0, 3600, 20148, 250301, 2025031, 483562, 250301100000, 638764200000000000]
)
def test_a_number_that_is_no_recent_epoch_is_unreadable(kind, number):
    assert instants(kind(1740823200), kind(number)) == [TEN, None]


def test_a_format_settles_what_a_number_means():
    assert instants(1032025, timestamp_format="%d%m%Y") == [TEN.replace(hour=0)]
    assert instants("2025-03-01 10", timestamp_format="%Y-%m-%d %H") == [TEN]
    seconds = instants(3600, 2025030110, timestamp_format="%s", timezone="Asia/Tokyo")
    assert [time.timestamp() for time in seconds] == [3600, 2025030110]
    with pytest.raises(InputError, match="log.timestamp_format '%Y %M' cannot be used"):
        instants("2025 10", timestamp_format="%Y %M")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (pl.Series([45717]), "spreadsheet's day number"),
        (pl.Series(["45717.42"]), "spreadsheet's day number"),
        (pl.Series([1740823200], dtype=pl.Float32), "32-bit floats"),
    ],
)
def test_other_numbers_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        as_instant(cells, LogConfig())


@pytest.mark.parametrize(("is_int96", "hour"), [(True, 10), (False, 15)])
def test_int96_is_utc_and_other_unzoned_times_are_local(tmp_path, is_int96, hour):
    path = tmp_path / "log.parquet"
    table = pa.table({"timestamp": [dt.datetime(2025, 3, 1, 10), dt.datetime(2600, 1, 1)]})
    pq.write_table(table, path, use_deprecated_int96_timestamps=is_int96)
    path.write_bytes(path.read_bytes().replace(b"ARROW:schema", b"SPARK:schema"))
    (log,) = read_parts(path, LogConfig(timezone="America/New_York"), (), print)
    assert log["timestamp"].to_list() == [TEN.replace(hour=hour), None]
