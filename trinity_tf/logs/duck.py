"""DuckDB, which only some files need."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import duckdb


def connect() -> "duckdb.DuckDBPyConnection":
    return _database().cursor().execute("SET enable_progress_bar = false")


@cache
def _database() -> "duckdb.DuckDBPyConnection":
    """Downloads no extension, and keeps no file. It is shared because starting it takes 20 ms."""
    import duckdb

    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
            "threads": 1,
        }
    )
