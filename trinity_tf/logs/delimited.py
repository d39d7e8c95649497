"""CSV and its kin as columns of text, with every line accounted for.

The header is the line that names our columns. A library's own search for it is not used, as one
ragged row can make that take a file for a single column.
"""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from trinity_tf.errors import InputError
from trinity_tf.logs import duck, limits
from trinity_tf.schema import columns
from trinity_tf.schema.columns import ROW, SURPLUS
from trinity_tf.schema.log_config import LogConfig

_SEPARATORS = ",\t;|"
_TITLE_LINES = 30
_HEAD_CHARACTERS = 2**17 - 1  # The longest cell that the csv module takes.
_SPARE_COLUMNS = 8
_LAST_LINE = "end"  # Added because DuckDB passes over a quote that is still open at the end.


@dataclass(frozen=True)
class Header:
    line: int  # From 1.
    separator: str
    cells: list[str]
    known: int  # How many of our columns it names.


@dataclass(frozen=True)
class Sought:
    """The columns by which a header is known."""

    names: frozenset[str]
    enough: int  # To read a file whose name doesn't give its format.
    certain: int  # To look at no further line.

    def count_in(self, headers: Iterable[str], config: LogConfig) -> int:
        found = {columns.canonical(header, config).strip().lower() for header in headers}
        return len(found & self.names)


LOG = Sought(frozenset(columns.STANDARD), enough=3, certain=len(columns.REQUIRED))


def find_header(text: str, config: LogConfig, sought: Sought = LOG) -> Header | None:
    """The line and separator under which most of our columns appear."""
    best = None
    lines = text[:_HEAD_CHARACTERS].split("\n", _TITLE_LINES)[:_TITLE_LINES]
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS if line.strip() else "":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            known = sought.count_in(cells, config)
            if best is None or (known, len(cells)) > (best.known, len(best.cells)):
                best = Header(number, separator, cells, known)
            if known >= sought.certain:
                return best
    return best


def read_delimited(text: str, config: LogConfig, sought: Sought = LOG) -> pl.DataFrame:
    header = find_header(text, config, sought)
    if header is None:
        if text.strip():
            raise InputError(f"no header in the first {_TITLE_LINES} lines")
        return pl.DataFrame(schema={ROW: pl.UInt32})
    limits.check_cells(text.count("\n"), len(header.cells), len(text))
    names = columns.rename(header.cells, config)
    if _has_plain_quotes(text, header.separator):
        table = _read_lines(text, header, names, quote='"')
    else:
        table = _read_quoted(text, header, names)
    cells = [
        pl.col(name).str.strip_prefix("\ufeff").str.strip_chars().fill_null("") for name in names
    ]
    is_empty = pl.all_horizontal(pl.col(SURPLUS).is_null(), *(cell == "" for cell in cells))
    is_header = pl.all_horizontal(
        cell == name.strip() for cell, name in zip(cells, header.cells, strict=True)
    )
    return table.filter(~is_empty & ~is_header)


def _has_plain_quotes(text: str, separator: str) -> bool:
    """Whether each line is a row that all dialects read alike. Polars reads those twice as fast."""
    if '"' not in text:
        return True
    end = rf"\x{ord(separator):02x}\n"
    cell = rf'"(?:[^"\n]|"")*"|[^"{end}]*'
    return (
        '\\"' not in text and pl.Series([text]).str.contains(rf"^(?:(?:{cell})(?:[{end}]|$))*$")[0]
    )


def _read_lines(text: str, header: Header, names: list[str], quote: str | None) -> pl.DataFrame:
    table = pl.read_csv(
        text.encode(),
        has_header=False,
        skip_lines=header.line - 1,
        separator=header.separator,
        quote_char=quote,
        schema=dict.fromkeys([*names, SURPLUS], pl.String),
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )
    return table.with_row_index(ROW, header.line)


def _read_quoted(text: str, header: Header, names: list[str]) -> pl.DataFrame:
    """Takes the first dialect that fits the whole file: Spark's, the RFC's, or no quoting."""
    lines = pl.Series("line", text.split("\n")).to_frame().with_row_index(ROW, 1)
    lines = lines.slice(header.line - 1).filter(pl.col("line") != "")
    problems = []
    for escape in ("\\", '"') if '\\"' in text else ('"',):
        try:
            return _read_dialect(text, lines, header, names, escape)
        except _Misfit as problem:
            problems.append(problem)
    table = _read_lines(text, header, names, quote=None)
    ours = [name for name in names if name in columns.STANDARD]
    is_quoted = (pl.col(name).str.contains(r'^\s*"') for name in ours)
    if table.select(pl.any_horizontal(pl.col(SURPLUS).is_not_null(), *is_quoted).any()).item():
        furthest = max(problems, key=lambda problem: problem.row)
        raise InputError(f"row {furthest.row}: {furthest.cause}")
    return table


@dataclass
class _Misfit(Exception):
    row: int
    cause: str = 'unbalanced quote; quote the cell and double any " in it'


def _read_dialect(
    text: str, lines: pl.DataFrame, header: Header, names: list[str], escape: str
) -> pl.DataFrame:
    """`lines` are the file's from the header on, without the empty ones, which DuckDB skips."""
    import duckdb

    body = text.split("\n", header.line - 1)[-1]
    width = len(names) + _SPARE_COLUMNS
    try:
        with duck.connect() as connection:
            rows = connection.read_csv(
                io.BytesIO(f"{body}\n{_LAST_LINE}\n".encode()),
                auto_detect=False,
                header=False,
                columns={f"cell_{position}": "VARCHAR" for position in range(width)},
                sep=header.separator,
                quotechar='"',
                escapechar=escape,
                null_padding=True,
                parallel=False,
                strict_mode=True,
            )
            table = pl.DataFrame(rows)
    except duckdb.InvalidInputException as error:
        raise _misfit(str(error), lines) from error

    breaks = pl.sum_horizontal(pl.all().str.count_matches(r"\n+"))
    spans = table.select(breaks + 1).to_series()
    starts = spans.cum_sum() - spans
    if spans.sum() != lines.height + 1:
        raise _Misfit(lines[ROW][min(starts[-1], lines.height - 1)])
    own, spare = table.columns[: len(names)], table.columns[len(names) :]
    table = table.head(-1).select(
        pl.lit(lines[ROW].gather(starts.head(-1))),
        *(pl.col(cell).alias(name) for cell, name in zip(own, names, strict=True)),
        pl.coalesce(spare).alias(SURPLUS),
    )
    if table.height < lines.height:
        _check_no_row_is_swallowed(table[ROW], lines, header.separator, names)
    return table


def _misfit(message: str, lines: pl.DataFrame) -> _Misfit:
    quoted = re.search(r"Original Line: \n*(.*)", message)
    rows = lines.filter(pl.col("line").str.starts_with(quoted[1] if quoted else ""))[ROW]
    row = rows[0] if len(rows) else lines[ROW][0]
    if "Expected Number of Columns" in message:
        return _Misfit(row, "more cells than the header has columns")
    if "Maximum line size" in message:
        return _Misfit(row, "is over 2 MB long, or has an unbalanced quote")
    return _Misfit(row)


def _check_no_row_is_swallowed(
    starts: pl.Series, lines: pl.DataFrame, separator: str, names: list[str]
) -> None:
    """Two stray quotes make a well-formed cell out of the rows between them.

    A row that spans lines has its time on only one of them.
    """
    if "timestamp" not in names:
        return
    cells = pl.col("line").str.split(separator)
    time = cells.list.get(names.index("timestamp"), null_on_oob=True)
    is_time = time.str.contains(r"^\W*(\d{6}|\d{1,4}[-/. ]\w+[-/. ]\d|\w+ \d+,? \d{4})")
    first_line = pl.when(pl.col(ROW).is_in(starts.implode())).then(ROW).forward_fill()
    whole_rows = lines.with_columns(first_line.alias(ROW)).filter(
        is_time & (cells.list.len() >= len(names))
    )
    swallowing = whole_rows.filter(pl.col(ROW).is_duplicated())[ROW]
    if len(swallowing):
        raise _Misfit(swallowing[0])
