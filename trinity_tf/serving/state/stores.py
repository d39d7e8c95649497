"""Opening the store that `--state` names."""

from pathlib import Path

from trinity_tf.serving.state.address import read_address
from trinity_tf.serving.state.redis_store import RedisStore
from trinity_tf.serving.state.sqlite_store import SqliteStore
from trinity_tf.serving.state.store import Store


def open_store(address: str | Path, read_only: bool = False) -> Store:
    """A Redis URL, or else the path of an SQLite file."""
    place = read_address(address)
    return (
        SqliteStore(place, read_only) if isinstance(place, Path) else RedisStore(place, read_only)
    )
