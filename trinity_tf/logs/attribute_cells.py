"""An attribute's column as a file has it, typed by what it holds or by its declared kind."""

import polars as pl

from trinity_tf.errors import InputError
from trinity_tf.logs import content, values
from trinity_tf.logs.timestamps import as_instant
from trinity_tf.schema import columns, lists
from trinity_tf.schema.log_config import LogConfig

_SAMPLE = 200
_OTHER_DATE = r"^(\d{4}[./]\d\d?[./]\d\d?|\d\d?[./-]\d\d?[./-]\d{4})($|[ ,T])"


def read_attribute(raw: pl.Series, config: LogConfig) -> tuple[pl.Series, pl.Series | None]:
    """The typed cells and, if any are unreadable, the rule that each of those breaks."""
    kind = columns.declared_kind(raw.name, config)
    if kind in ("category", "tags", "text"):
        return values.as_attribute_text(raw), None
    if values.is_list(raw.dtype):
        is_vector = kind == "vector" or raw.dtype.inner.is_float()  # type: ignore[attr-defined]
        return raw, _vector_problems(_sizes(raw)) if is_vector else None
    cells = values.as_attribute(raw) if kind in (None, "number") else values.as_attribute_text(raw)
    if cells.dtype != pl.String or kind == "number" or not cells.count():
        return cells, None
    sample = cells.drop_nulls().head(_SAMPLE)
    is_mostly_packed = 2 * sample.str.starts_with(lists.PACKED).sum() > len(sample)
    if kind == "vector" or (kind is None and is_mostly_packed):
        return cells, _vector_problems(content.vector_sizes(cells))
    if kind == "time" or sample.str.contains(_OTHER_DATE).all():
        return _as_iso(cells, config), None
    return cells, None


def _sizes(vectors: pl.Series) -> pl.Series:
    """As `content.vector_sizes`, without spelling each vector first."""
    numbers = vectors.cast(pl.List(pl.Float32), strict=False)
    is_finite = numbers.list.eval(pl.element().is_finite().fill_null(False)).list.all()
    return values.keep(numbers.list.len() * is_finite, numbers.list.len() > 0)


def _vector_problems(sizes: pl.Series) -> pl.Series | None:
    usual = max(sizes.filter(sizes > 0).mode(), default=0)
    if usual > lists.MAX_VECTOR_SIZE:
        raise InputError(
            f"its vectors have {usual:,} numbers; the limit is {lists.MAX_VECTOR_SIZE:,}"
        )
    is_odd = (sizes != usual) | (sizes == 0)
    if not is_odd.any():
        return None
    rule = "is not a list of finite numbers" + (f", {usual} like the others" if usual else "")
    return pl.select(pl.when(is_odd).then(pl.lit(rule))).to_series()


def _as_iso(text: pl.Series, config: LogConfig) -> pl.Series:
    """Respells the times that are neither ISO 8601 nor epochs, as the log's own are read."""
    is_other = pl.Series(content.read_times(text, config.timezone)).is_nan()
    others = values.keep(text, is_other)
    if not others.count():
        return text
    instants = as_instant(others, config)
    if config.timestamp_format and not instants.count():
        instants = as_instant(others, config.model_copy(update={"timestamp_format": None}))
    return instants.cast(pl.String).fill_null(text)
