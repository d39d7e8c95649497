"""The count tensor from Polars' rolling sums. Rows may come out in any order."""

import polars as pl

from benchmarks.speed.contenders import main, median_seconds

WINDOWS = {"1h": 3600, "1d": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400}


def tensor(log: pl.LazyFrame) -> pl.LazyFrame:
    """Users lie end to end on one clock, which is several times faster than `.over("user_id")`."""
    labels = log.select(pl.col("scenario", "card_type").unique().implode()).collect()
    scenarios, cards = labels.row(0)
    user = pl.col("user_id").cast(pl.Categorical).to_physical().cast(pl.Int64)
    log = log.with_columns(clock=user * 2**42 + pl.col("timestamp").dt.epoch("ms")).sort("clock")
    actions = {"view": pl.lit(True), "click": pl.col("click") == 1}
    sums = (
        ((pl.col("scenario") == scenario) & (pl.col("card_type") == card) & happened)
        .cast(pl.Int32)
        .rolling_sum_by("clock", f"{seconds * 1000}i", closed="left")
        .fill_null(0)
        .alias(f"{window}_{scenario}_{card}_{action}")
        for window, seconds in WINDOWS.items()
        for scenario in scenarios
        for card in cards
        for action, happened in actions.items()
    )
    totals = {
        f"{window}_all_{card}_{action}": pl.sum_horizontal(
            f"{window}_{scenario}_{card}_{action}" for scenario in scenarios
        )
        for window in WINDOWS
        for card in cards
        for action in actions
    }
    return log.with_columns(sums).with_columns(**totals).drop("clock")


def checksum(table: pl.DataFrame) -> dict[str, int]:
    return table.select(pl.col("^.*_(view|click)$").cast(pl.Int64).sum()).row(0, named=True)


def in_memory(data: str) -> dict:
    log = pl.read_parquet(data).lazy()
    sums = checksum(tensor(log).collect())
    return {"seconds": median_seconds(lambda: tensor(log).collect(), 3), "sums": sums}


def to_file(data: str, out: str) -> None:
    tensor(pl.scan_parquet(data)).sink_parquet(out, compression="zstd", compression_level=1)


if __name__ == "__main__":
    main(in_memory, to_file)
