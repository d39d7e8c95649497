"""How well an exploration policy tells the impressions to keep from those to spare."""

import polars as pl

_FACTS = ("scenario", "item_id", "satisfied", "p_satisfied")

SCHEMA = pl.Schema(
    {
        "slice": pl.String(),
        "policy": pl.String(),
        "by": pl.String(),
        "rows": pl.Int64(),
        "dropped": pl.Float64(),
        "satisfaction_kept": pl.Float64(),
        "satisfaction_dropped": pl.Float64(),
        "items_kept": pl.Float64(),
    }
)


def measure_sparing(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """A table has an impression in each row, and for each policy a column of whether it drops it.

    Each policy is set beside the fixed threshold that drops as many rows of each scenario.
    """
    parts = [SCHEMA.to_frame()]
    if not tables:
        return parts[0]
    judged = pl.concat(tables)
    slices = {"all": judged}
    for (scenario,), rows in sorted(judged.partition_by("scenario", as_dict=True).items()):
        slices[f"scenario {scenario}"] = rows
    for name, rows in slices.items():
        for policy in (column for column in judged.columns if column not in _FACTS):
            lowest = pl.col("p_satisfied").rank("ordinal") <= pl.col(policy).sum()
            for by, drops in (("policy", pl.col(policy)), ("threshold", lowest.over("scenario"))):
                figures = _figures(rows.with_columns(drops=drops))
                named = {"slice": name, "policy": policy, "by": by}
                parts.append(pl.DataFrame([named | figures], SCHEMA))
    return pl.concat(parts)


def _figures(rows: pl.DataFrame) -> dict[str, float]:
    drops, satisfied, item = pl.col("drops"), pl.col("satisfied"), pl.col("item_id")
    return rows.select(
        rows=pl.len(),
        dropped=drops.mean(),
        satisfaction_kept=satisfied.filter(~drops).mean(),
        satisfaction_dropped=satisfied.filter(drops).mean(),
        items_kept=item.filter(~drops).n_unique() / item.n_unique(),
    ).row(0, named=True)
