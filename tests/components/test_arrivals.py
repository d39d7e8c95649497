"""What a daily run makes of files that are copied or compacted, and of misdated rows."""

import gzip
import json

import deltalake
import polars as pl
import pytest

from tests.support import artifact, date, make_day, untrained, write_day
from trinity_tf.components.artifacts import Events
from trinity_tf.pipeline.daily import Listener

ROWS = 60


class Notes(Listener, list):
    def __bool__(self):
        return True

    def noted(self, message):
        if not message.startswith("Training uses"):
            self.append(message)


def day(number, rows=ROWS):
    return make_day(number, rows)


def taken(records):
    return {(record.day - date(0)).days: record.rows for record in records if record.rows}


@pytest.mark.parametrize("until", [None, date(200)])
def test_a_stray_row_waits_for_its_day(tmp_path, until):
    log, pipeline = tmp_path / "log", untrained(tmp_path)
    write_day(log, 0, pl.concat([day(0), day(3, 1), day(80, 1)]))
    assert taken(pipeline.run(until, notes := Notes())) == {0: ROWS}
    assert f"Rows dated {date(3)} and later look misdated (2 in all)" in notes[-1]
    write_day(log, 2, day(2))
    assert taken(pipeline.run(until)) == {2: ROWS}
    write_day(log, 3, day(3))
    assert taken(pipeline.run(until)) == {3: ROWS + 1}
    assert taken(pipeline.run(date(80))) == {80: 1}


@pytest.mark.parametrize("later", [{40: ROWS}, {20: 1, 60: ROWS}, dict.fromkeys(range(40, 47), 2)])
def test_a_log_goes_on_after_a_real_gap(tmp_path, later):
    for number, rows in {0: ROWS, **later}.items():
        write_day(tmp_path / "log", number, day(number, rows))
    assert taken(untrained(tmp_path).run()) == {0: ROWS, **later}


def test_compaction_between_runs_counts_nothing_twice(tmp_path):
    log, pipeline = tmp_path / "log", untrained(tmp_path)
    for rows in (day(0), day(1), day(2), day(3)):
        deltalake.write_deltalake(log, rows, mode="append")
        deltalake.DeltaTable(log).optimize.compact()
        pipeline.run(date(0))
    deltalake.DeltaTable(log).delete(f"timestamp >= '{date(3)}'")
    assert taken(pipeline.run()) == {1: ROWS, 2: ROWS}
    assert artifact(pipeline, Events, 1).late_rows == 0


def test_a_copy_counts_once_while_it_comes_and_goes(tmp_path):
    log, pipeline = tmp_path / "log", untrained(tmp_path)
    write_day(log, 0, pl.concat([day(0), day(1), day(2)]))
    (plain,), packed = log.iterdir(), log / "all.csv.gz"
    pipeline.run(date(0))
    packed.write_bytes(gzip.compress(plain.read_bytes()))
    assert taken(pipeline.run(date(1), notes := Notes())) == {1: ROWS}
    assert notes == ["Read 0 rows from 0 files.", f"Passed over (a copy of another file): {packed}"]
    plain.unlink()
    pipeline.run(date(1), notes := Notes())
    assert notes[0] == f"Read {3 * ROWS} rows from 1 file."
    packed.rename(log / "moved.csv.gz")
    assert taken(pipeline.run()) == {2: ROWS}
    assert artifact(pipeline, Events, 2).late_rows == 0


def test_an_inbox_without_digests_still_opens(tmp_path):
    write_day(tmp_path / "log", 0, pl.concat([day(0), day(1)]))
    pipeline = untrained(tmp_path)
    pipeline.run(date(0))
    (record,) = tmp_path.glob("run/inbox/*/source.json")
    source = json.loads(record.read_text())
    record.write_text(
        json.dumps({key: source[key] for key in ("path", "stamp", "ignored_columns")})
    )
    assert taken(pipeline.run(listener=(notes := Notes()))) == {1: ROWS}
    assert notes == []
