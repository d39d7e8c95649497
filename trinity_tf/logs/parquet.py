"""A Parquet file with its own types."""

import tempfile

import polars as pl

from trinity_tf.errors import InputError
from trinity_tf.logs import duck, limits
from trinity_tf.logs.formats import PARQUET_MAGIC
from trinity_tf.schema import columns
from trinity_tf.schema.log_config import LogConfig

_BYTES_A_CELL = 8
_TRAILER_BYTES = 8  # The footer's length, and the magic.
_COLUMNS = """
    SELECT path_in_schema, any_value(type), sum(greatest(
        total_uncompressed_size, ?::HUGEINT * greatest(num_values, row_group_num_rows)
    ))
    FROM parquet_metadata(?) GROUP BY ALL
"""


def read_parquet(content: bytes, config: LogConfig) -> pl.DataFrame:
    schema = pl.read_parquet_schema(content)
    declared = _declared_columns(content)
    size = sum(size for _, _, size in declared)
    limits.check_size(size, len(content), limits.MAX_PARQUET_EXPANSION)
    # Spark and Hive write INT96 in UTC without saying so. As nanoseconds, a far year wraps around.
    int96 = [name for name, kind, _ in declared if kind == "INT96" and name in schema]
    unzoned = [name for name in int96 if getattr(schema[name], "time_zone", "") is None]
    schema = {**schema, **dict.fromkeys(unzoned, pl.Datetime("us"))}
    table = pl.read_parquet(content, schema=schema if unzoned else None)
    table = table.with_columns(pl.col(name).dt.replace_time_zone("UTC") for name in unzoned)
    table.columns = columns.rename(table.columns, config)
    return table.with_row_index(columns.ROW, 1)


def _declared_columns(content: bytes) -> list[tuple[str, str, int]]:
    """Each column's name, stored type and bytes in memory, from the footer alone."""
    import duckdb

    length = int.from_bytes(content[-_TRAILER_BYTES : -len(PARQUET_MAGIC)], "little")
    with tempfile.NamedTemporaryFile() as footer:
        footer.write(PARQUET_MAGIC + content[-length - _TRAILER_BYTES :])
        footer.flush()
        try:
            with duck.connect() as connection:
                return connection.execute(_COLUMNS, [_BYTES_A_CELL, footer.name]).fetchall()
        except duckdb.Error as error:
            raise InputError(f"cannot be read: {str(error).splitlines()[0]}") from error
