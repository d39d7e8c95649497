"""`trinity forget` and its Python twin. It is safe to be killed, and to do twice."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import polars as pl

from trinity_tf import atomic
from trinity_tf.errors import InputError
from trinity_tf.forgetting.embeddings import erase_embeddings
from trinity_tf.forgetting.files import files_in
from trinity_tf.forgetting.mentions import erase_mentions
from trinity_tf.forgetting.rows import distinct, erase_rows, is_of, own_values, recount_examples
from trinity_tf.reports.site import refresh_site
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.forgotten import Forgotten
from trinity_tf.schema.spelling import spell
from trinity_tf.serving import store_record

MAX_USERS = 1_000_000

_IMPRESSIONS = "events.parquet"


@dataclass(frozen=True)
class Erased:
    users: int
    stored_events: int  # In the run folder's days.
    online_events: int
    models: int  # That had an embedding to erase.

    def lines(self) -> Iterator[str]:
        whom = "1 user" if self.users == 1 else f"{self.users:,} users"
        if not (self.stored_events or self.online_events or self.models):
            yield "Found no such user in the processed days or the online state."
        else:
            yield (
                f"Erased {whom}: {self.stored_events:,} events from the run folder, "
                f"{self.online_events:,} from the online state, and embeddings from "
                f"{self.models:,} stored models."
            )
        yield "Their rows up to now stay out when the log is read again. Your log is unchanged."
        if self.models:
            yield (
                "The next model has no embedding for them. Versions already pushed keep theirs "
                "until retention.versions removes them."
            )


def forget(root: str | Path, users: object, state: str | Path | None = None) -> Erased:
    """Erases one user id, or several. `state` defaults to the store that was last served."""
    is_several = isinstance(users, Iterable) and not isinstance(users, str | bytes)
    given: Iterable[object] = users if is_several else [users]  # type: ignore[assignment]
    names = sorted(set(filter(None, map(spell, given))))
    if not 1 <= len(names) <= MAX_USERS:
        raise InputError(f"give from 1 to {MAX_USERS:,} user ids, with --user or --users")
    folder = RunFolder.open(root)
    address = store_record.address_to_read(folder, state)
    with folder.locked():
        forgotten = Forgotten(folder.root)
        forgotten.add_users(names, time.time_ns())
        places = [folder.root / name for name in ("artifacts", "inbox", "outcomes", "reports")]
        events, models = _erase_from(places, names, forgotten)
        records = [*folder.root.glob("days/*.json"), *filter(Path.exists, [folder.last_run])]
        erase_mentions(places, records, names)
        online = _erase_online(folder, address, names, forgotten)
        if folder.reports.exists():
            refresh_site(folder)
    return Erased(len(names), events, online, models)


def forget_again(root: Path, out: Path) -> None:
    """Erases a run folder's forgotten users from a replay that has just read the old log."""
    if forgotten := Forgotten(root):
        known = distinct(files_in([out], "*.parquet"), "user_id")
        if names := [*forgotten.times("user_id", known)]:
            _erase_from([out], names, forgotten)
            erase_mentions([out], [], names)


def _erase_from(places: Sequence[Path], names: list[str], forgotten: Forgotten) -> tuple[int, int]:
    """Returns the numbers of events and of models. The rows go last, as they lead to the rest."""
    for unfinished in [path for place in places for path in place.rglob(".*.partial")]:
        atomic.remove(unfinished)
    users, tables = pl.Series(names), files_in(places, "*.parquet")
    forgotten.add_events(distinct(tables, "event_id", is_of(users)))
    impressions = [file for file in tables if file.name == _IMPRESSIONS]

    @cache
    def erased(column: str) -> set[str]:
        return {*names} if column == "user_id" else own_values(impressions, users, column)

    models = sum(erase_embeddings(file, erased) for file in files_in(places, "spec.json"))
    counts = {file: erase_rows(file, users, forgotten) for file in tables}
    for folder in {file.parent for file in tables if file.parent.name.startswith("ExampleGen-")}:
        recount_examples(folder)
    return sum(counts[file] for file in impressions if file.is_relative_to(places[0])), models


def _erase_online(
    folder: RunFolder, address: str | Path, names: list[str], forgotten: Forgotten
) -> int:
    from trinity_tf.serving.state.erasing import erase_users
    from trinity_tf.serving.state.exporting import locked
    from trinity_tf.serving.state.withholding import Withholding

    # The folder's own state may be left from before the server moved to another store.
    own = folder.online_state
    stores = [address] if address != own else []
    stores += [own] if own.exists() else []
    events = 0
    for place in stores:
        store_record.open_whole(folder, place, read_only=True).close()  # It must exist already.
        with closing(store_record.open_whole(folder, place)) as store:
            events += erase_users(store, names, Withholding.of(folder))
    if folder.online_log.exists():
        with locked(folder.online_log):
            _erase_from([folder.online_log], names, forgotten)
    return events
