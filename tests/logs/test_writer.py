import polars as pl
import pyarrow.parquet as pq

from trinity_tf.logs.writer import write_result


def test_an_empty_first_block_does_not_make_a_row_group_of_each_row(tmp_path):
    rows = pl.DataFrame({"n": range(1000)})
    write_result([rows.clear(), rows, rows], tmp_path / "out.parquet")
    written = pq.read_metadata(tmp_path / "out.parquet")
    assert (written.num_rows, written.num_row_groups) == (2000, 1)
