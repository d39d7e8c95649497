"""JSON Lines as columns of text. A list or an object stays JSON."""

import json

import polars as pl

from trinity_tf.errors import InputError
from trinity_tf.logs.limits import MAX_JSON_DEPTH, check_cells
from trinity_tf.schema import columns
from trinity_tf.schema.columns import ROW
from trinity_tf.schema.log_config import LogConfig

_LINE = pl.col("line")
_CELLS_A_CHARACTER = 20  # A row may lack most of the file's keys.
_STRING = r'"(?:[^"\\]|\\.)*"'


def read_json_lines(text: str, config: LogConfig) -> pl.DataFrame:
    check_cells(text.count("\n"), len(columns.REQUIRED), len(text))
    lines = pl.Series("line", text.split("\n")).str.strip_chars().to_frame()
    lines = lines.with_row_index(ROW, 1).filter(_LINE != "")
    if lines.is_empty():
        return lines.select(ROW)
    _check_depth(lines)
    # Python's json module writes a missing float as NaN.
    lines = lines.with_columns(_LINE.str.replace_all(r'([^\\]"\s*:\s*)NaN\b', "${1}null"))
    data = "\n".join(lines["line"]).encode()
    try:
        keys = pl.scan_ndjson(data, infer_schema_length=None).collect_schema().names()
    except pl.exceptions.PolarsError:  # A bad line, or a key whose values share no type.
        keys = list({key: None for row, line in lines.iter_rows() for key in _object(row, line)})
    check_cells(lines.height, len(keys), len(text), _CELLS_A_CHARACTER)
    table = pl.read_ndjson(data, schema=dict.fromkeys(keys, pl.String))
    table.columns = columns.rename(keys, config)
    return table.with_columns(lines[ROW])


def _check_depth(lines: pl.DataFrame) -> None:
    """Parsers recurse, so this comes before any of them."""
    suspects = lines.filter(_LINE.str.count_matches(r"[\[{]") > MAX_JSON_DEPTH)
    brackets = _LINE.str.replace_all(_STRING, "").str.extract_all(r"[\[\]{}]")
    step = pl.when(pl.element().is_in(["[", "{"])).then(1).otherwise(-1)
    too_deep = suspects.filter(brackets.list.eval(step.cum_sum()).list.max() > MAX_JSON_DEPTH)
    if too_deep.height:
        raise InputError(f"row {too_deep[ROW][0]}: is nested over {MAX_JSON_DEPTH} levels deep")


def _object(row: int, line: str) -> dict[str, object]:
    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON; write null")

    try:
        value = json.loads(line, parse_constant=refuse)
        if not isinstance(value, dict):
            raise ValueError("found another JSON value")
    except ValueError as error:
        raise InputError(f"row {row}: expected one JSON object per line ({error})") from error
    return value
