"""The attributes that follow from the time of an impression or a request."""

import datetime as dt
import zoneinfo

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from trinity_tf.features.measures import SECOND
from trinity_tf.logs.content import read_times
from trinity_tf.logs.values import as_text
from trinity_tf.schema.attributes import LOCAL_HOUR, age_of


class Clock(BaseModel):
    """Gives the age of each of the attributes `times`, and the hour where a row doesn't say it."""

    model_config = ConfigDict(frozen=True)

    timezone: str = "UTC"
    times: list[str] = []

    def derive(self, rows: pl.DataFrame) -> pl.DataFrame:
        if "timestamp" not in rows.columns:
            return rows
        hour = pl.col("timestamp").dt.convert_time_zone(self.timezone).dt.hour().cast(pl.String)
        if LOCAL_HOUR in rows.columns:
            hour = pl.coalesce(as_text(rows[LOCAL_HOUR]), hour)
        derived = {LOCAL_HOUR: hour}
        for name in (name for name in self.times if name in rows.columns):
            now = rows["timestamp"].dt.epoch("ns").to_numpy()
            seconds = ages(read_times(as_text(rows[name]), self.timezone), now)
            derived[age_of(name)] = pl.lit(pl.Series(seconds).fill_nan(None).cast(pl.Int64))
        return rows.with_columns(**derived)

    def hour(self, now: int) -> str:
        return str(dt.datetime.fromtimestamp(now // SECOND, zoneinfo.ZoneInfo(self.timezone)).hour)


def ages(times: NDArray[np.float64], now: int | NDArray[np.int64]) -> NDArray[np.float64]:
    """Whole seconds from `times` to `now`, which is in nanoseconds. A later time's are negative."""
    return now // SECOND - np.floor(times)
