"""Tables that are too large for memory, kept in a scratch folder."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from trinity_tf.logs.values import as_attribute, as_text, without_placeholders
from trinity_tf.logs.writer import scan_file

_HOUR_MS = 3_600_000
_BATCH_ROWS = 200_000


class HourlySpill:
    """Takes rows in any order, and gives them back by the hour. Every cell is digits, as text."""

    def __init__(self, folder: Path, columns: Iterable[str]) -> None:
        folder.mkdir()
        self._folder = folder
        self._schema = dict.fromkeys(columns, pl.String)
        self._sizes: Counter[int] = Counter()

    def add(self, rows: pl.DataFrame, epoch_ms: pl.Series) -> None:
        # Making all the lines at once is several times faster than writing each hour as a table.
        lines = rows.select(
            line=pl.concat_str(*self._schema, separator=",") + "\n", hour=epoch_ms // _HOUR_MS
        )
        by_hour = lines.group_by("hour").agg(pl.col("line").str.join(""), pl.len())
        for hour, text, size in by_hour.iter_rows():
            with (self._folder / str(hour)).open("ab") as file:
                file.write(text.encode())
            self._sizes[hour] += size

    def drain(self) -> Iterator[pl.DataFrame]:
        """Batches of whole hours, earliest first. An hour's rows are in the order they came."""
        hours: list[int] = []
        for hour in sorted(self._sizes):
            if hours and sum(self._sizes[h] for h in [*hours, hour]) > _BATCH_ROWS:
                yield pl.concat(map(self._take, hours))
                hours = []
            hours.append(hour)
        if hours:
            yield pl.concat(map(self._take, hours))

    def _take(self, hour: int) -> pl.DataFrame:
        file = self._folder / str(hour)
        text = file.read_bytes()
        file.unlink()
        return pl.read_csv(text, has_header=False, schema=self._schema)


class Lookup:
    """Rows of text by key. Each of `attributes` gets the one type that fits all of its values."""

    def __init__(
        self, folder: Path, blocks: Iterable[pl.DataFrame], key: str, attributes: Iterable[str]
    ) -> None:
        folder.mkdir()
        self._key = key
        self._files: list[Path] = []
        types: dict[str, set[pl.DataType]] = {name: set() for name in attributes}
        for block in blocks:
            self._files.append(folder / f"{len(self._files)}.parquet")
            block.write_parquet(self._files[-1], compression="lz4")
            for name, seen in types.items():
                seen.add(as_attribute(block[name]).dtype)
        self._types = {name: _widest(seen) for name, seen in types.items()}

    def rows_for(self, keys: pl.Series) -> pl.DataFrame:
        """The first row with each of these keys."""
        is_wanted = pl.col(self._key).is_in(keys.unique().implode())
        rows = scan_file(self._files).filter(is_wanted).collect(engine="streaming")
        rows = rows.unique(self._key, keep="first")
        return rows.with_columns(_as_type(rows[name], kind) for name, kind in self._types.items())


def _widest(types: set[pl.DataType]) -> pl.DataType:
    return next(kind for kind in (pl.String(), pl.Float64(), pl.Int64()) if kind in types)


def _as_type(cells: pl.Series, kind: pl.DataType) -> pl.Series:
    if kind == pl.String:
        return as_text(without_placeholders(cells))
    return as_attribute(cells).cast(kind)
