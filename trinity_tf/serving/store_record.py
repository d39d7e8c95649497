"""Which store the server uses, kept in the run folder for the commands that read that store."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlencode

from pydantic import BaseModel, RootModel

from trinity_tf import atomic
from trinity_tf.errors import InputError
from trinity_tf.runs.folder import RunFolder, read_json
from trinity_tf.serving.state.address import read_address
from trinity_tf.serving.state.redis_store import IDENTITY_FILE, RedisStore
from trinity_tf.serving.state.store import Store
from trinity_tf.serving.state.stores import open_store

PASSWORD_VARIABLE = "TRINITY_STATE_PASSWORD"

# The credentials end at the last `@`, so that no part of a badly escaped password is kept.
_URL = re.compile(
    r"(?P<scheme>[\w+]+://)((?P<user>[^:?]*)(:((?![?&]password=).)*)?@)?"
    r"(?P<place>[^?]*)(\?(?P<query>.*))?",
    re.DOTALL,
)


class StoreRecord(BaseModel):
    address: str | None = None  # None for the run folder's own, so that the folder may move.
    has_password: bool = False


_Identities = RootModel[dict[str, str]]  # By address.


def write(folder: RunFolder, state: str | Path | None, announce: Callable[[str], None]) -> None:
    file, record = _file(folder), _record_of(folder, with_password(state))
    try:
        _write(file, record)
    except OSError as error:  # A replica may have the run folder read-only.
        announce(f"Cannot note the store in {file} ({error}); `export` will need --state.")


def open_whole(folder: RunFolder, state: str | Path | None, read_only: bool = False) -> Store:
    """Opens the store, unless it is a Redis that was emptied since this folder last used it."""
    address = read_address(state or folder.online_state)
    if isinstance(address, Path):
        return open_store(address, read_only)
    file, name = folder.online_state.with_name(IDENTITY_FILE), without_password(address)
    known = read_json(_Identities, file).root if file.exists() else {}
    store = RedisStore(address, read_only, expected=known.get(name))
    if store.identity and not read_only and name not in known:
        with suppress(OSError):  # A replica may have the run folder read-only.
            _write(file, _Identities(known | {name: store.identity}))
    return store


def read(folder: RunFolder) -> StoreRecord:
    return read_json(StoreRecord, _file(folder)) if _file(folder).exists() else StoreRecord()


def address_to_read(folder: RunFolder, state: str | Path | None) -> str | Path:
    """`--state` if it was given, or else the store that was last served, with its password."""
    record = read(folder)
    address = with_password(state or record.address) or folder.online_state
    if record.has_password and address == record.address:
        raise InputError(
            f"the server keeps its state in {address}, which needs a password; set "
            f"{PASSWORD_VARIABLE}, or give --state with the password in it"
        )
    return address


def with_password(state: str | Path | None) -> str | Path | None:
    """A URL with no password of its own takes the environment's."""
    url, password = _URL.fullmatch(str(state)), os.environ.get(PASSWORD_VARIABLE)
    if not (url and password) or without_password(str(state)) != state:
        return state
    rest = str(state)[url.start("place") :]
    return f"{url['scheme']}{url['user'] or ''}:{quote(password, safe='')}@{rest}"


def without_password(address: str) -> str:
    if not (url := _URL.fullmatch(address)):
        return address
    options = parse_qsl(url["query"] or "")
    open_options = [(name, value) for name, value in options if "password" not in name.lower()]
    query = url["query"] if open_options == options else urlencode(open_options)
    user = f"{url['user']}@" if url["user"] else ""
    return f"{url['scheme']}{user}{url['place']}{f'?{query}' if query else ''}"


def _record_of(folder: RunFolder, state: str | Path | None) -> StoreRecord:
    if not state:
        return StoreRecord()
    if _URL.fullmatch(address := str(state)):
        shown = without_password(address)
        return StoreRecord(address=shown, has_password=shown != address)
    path = Path(state).expanduser().resolve()
    return StoreRecord(address=None if path == folder.online_state.resolve() else str(path))


def _write(file: Path, record: BaseModel) -> None:
    content = record.model_dump_json(indent=2).encode()
    if not (file.exists() and file.read_bytes() == content):
        file.parent.mkdir(0o700, exist_ok=True)
        with atomic.contested(file, file.parent) as stage:
            stage.write_bytes(content)


def _file(folder: RunFolder) -> Path:
    return folder.online_state.with_name("store.json")
