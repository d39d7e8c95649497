"""What every store must do."""

import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from trinity_tf.errors import InputError, UnavailableError
from trinity_tf.serving.state import mounts
from trinity_tf.serving.state.address import read_address
from trinity_tf.serving.state.redis_store import RedisStore
from trinity_tf.serving.state.sqlite_store import SqliteStore
from trinity_tf.serving.state.store import stamp


@pytest.fixture
def connect(state):
    """Opens one more connection to a store that starts empty."""
    address = read_address(state)
    kind = RedisStore if isinstance(address, str) else SqliteStore
    with ExitStack() as stack:
        yield lambda read_only=False: stack.enter_context(closing(kind(address, read_only)))


def whole_log(store, after=0):
    entries = []
    while page := store.read(entries[-1][0] if entries else after).entries:
        entries += page
    return entries


def test_the_log_takes_only_the_next_position(connect):
    one, two = connect(), connect()
    assert one.read(0) == (0, [])
    tries = [one.append(2, b"gap"), one.append(1, b"\0a"), two.append(1, b"b"), two.append(2, b"c")]
    assert tries == [False, True, False, True]
    assert one.read(0) == (2, [(1, b"\0a"), (2, b"c")])
    assert one.read(2) == one.read(9) == (2, [])


def test_racing_writers_each_get_positions_of_their_own(connect):
    def write(store, name):
        won = []
        while len(won) < 25:
            if store.append(position := store.read(10**9).head + 1, name):
                won.append((position, name))
        return won

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(write, [connect(), connect()], [b"a", b"b"])
    assert whole_log(connect()) == sorted(first + second)


def test_trimming_keeps_the_head(connect):
    store = connect()
    for position in range(1, 5):
        store.append(position, b"x")
    store.trim(3)
    assert store.read(0) == (4, [(4, b"x")])
    assert not store.append(1, b"x")


def test_a_value_only_moves_forwards(connect):
    store, keys = connect(), [-(2**63), 0, 2**63 - 1]
    newer = stamp(256) + bytes(range(256))
    store.put("users", dict.fromkeys(keys, stamp(255) + b"old"))
    store.put("users", {0: newer})
    store.put("users", {0: stamp(256) + b"\xff"})
    store.put("users", {0: stamp(200)})
    assert connect().get("users", [0, 7, keys[2], 0]) == [newer, None, stamp(255) + b"old", newer]
    assert store.get("items", [0]) == [None]
    assert store.get("items", []) == []
    store.delete("users", [*keys, 7], before=256)
    assert store.get("users", keys) == [None, newer, None]


def test_a_scan_gives_each_value_of_its_space_once(connect):
    store = connect()
    values = {key * 7**15: stamp(1) + b"%d" % key for key in range(-2500, 2500)}
    values[2**63 - 1] = stamp(1)
    store.put("items", values)
    store.put("users", {1: stamp(1)})
    assert sorted(pair for page in store.scan("items") for pair in page.items()) == [
        *values.items()
    ]
    assert store.get("items", list(values)) == list(values.values())


def test_a_lease_has_one_holder(connect):
    one, two = connect(), connect()
    assert [one.lease("a", 9), one.lease("a", 9), two.lease("b", 9)] == [True] * 3
    two.release("a")
    assert not two.lease("a", 9)
    one.release("a")
    assert two.lease("a", 9)


def test_a_read_only_store_reads_and_refuses_to_write(connect):
    store = connect()
    store.append(1, b"a")
    reader = connect(read_only=True)
    store.put("meta", {0: stamp(1)})
    assert (reader.read(0).head, reader.get("meta", [0])) == (1, [stamp(1)])
    assert list(reader.old_batches()) == []
    for write in (lambda: reader.append(2, b"b"), lambda: reader.put("meta", {0: stamp(2)})):
        with pytest.raises(UnavailableError):
            write()


def test_sqlite_files_are_private(tmp_path):
    with closing(SqliteStore(tmp_path / "online" / "state.sqlite")) as store:
        store.append(1, b"a")
        store.lease("fold", 1)
        modes = {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "online").iterdir()}
    assert (modes, stat.S_IMODE((tmp_path / "online").stat().st_mode)) == ({0o600}, 0o700)


def test_sqlite_refuses_a_network_mount(tmp_path, monkeypatch):
    monkeypatch.setattr(mounts, "MOUNTS", tmp_path / "mounts")
    mounts.MOUNTS.write_text(f"/dev/a / ext4 rw\nhost:/x {tmp_path}/far\\040away nfs4 rw\n")
    with pytest.raises(InputError, match=r"network mount \(nfs4\)"):
        SqliteStore(tmp_path / "far away" / "online" / "state.sqlite")
    SqliteStore(tmp_path / "near" / "state.sqlite").close()
