"""Results as tables for the console."""

from pathlib import Path

import polars as pl

from trinity_tf.cli.text import say
from trinity_tf.evaluation.ab_test import ReadOut
from trinity_tf.evaluation.gate import MIN_CLICKS
from trinity_tf.evaluation.slices import CLICK_METRICS, DURATION_METRICS, REQUEST_METRICS
from trinity_tf.logs.writer import scan_file
from trinity_tf.reports.wording import ab_change, ab_value, ab_verdict, scenario_title


def say_replay(out: Path, has_launches: bool) -> None:
    def stored(name: str) -> pl.DataFrame:
        return scan_file(out / f"{name}.parquet").collect()

    has_evidence, metric = pl.col("clicks") >= MIN_CLICKS, pl.col("metric")
    figures = stored("metrics").filter(has_evidence).drop_nulls("pooled")
    is_outcome = ~metric.is_in([*CLICK_METRICS, *REQUEST_METRICS, *DURATION_METRICS])
    for is_shown in (metric.is_in(CLICK_METRICS), metric.is_in(REQUEST_METRICS), is_outcome):
        _say_table(
            figures.filter(is_shown).pivot("metric", index=["slice", "model"], values="pooled")
        )
    _say_table(
        stored("differences")
        .filter(has_evidence, pl.col("day").is_null(), metric="AUC")
        .select("slice", "model", "against", "difference", pl.col("margin").alias("±")),
        "The difference in AUC on the same rows, with its 95% interval over users:",
    )
    if has_launches:
        _say_table(stored("launches").filter(pl.col("hour").is_null()).drop("hour"))
    _say_table(
        stored("exploration").filter(slice="all").drop("slice"),
        "Impressions of new items, by each policy and by a threshold that drops as many:",
    )


def say_read_out(found: ReadOut) -> None:
    if not found.splits:
        say("No scenario has trusted rows of signed-in users in two arms.")
        return
    say(f"A/B test from {found.days[0]} to {found.days[-1]}, against {found.arms[0]}.")
    for split in found.splits:
        rows = [
            {
                "measure": figure["metric"],
                "arm": figure["arm"],
                "users": f"{figure['users']:,}",
                "value": ab_value(figure),
                "change": ab_change(figure),
                "verdict": "" if figure["arm"] == found.arms[0] else ab_verdict(figure),
            }
            for figure in found.totals(split.scenario)
        ]
        _say_table(pl.DataFrame(rows), f"{scenario_title(split.scenario)}:")
        for problem in split.problems:
            say(f"Warning: {problem}")
    passed = sum(not split.is_skewed for split in found.splits)
    say(f"After ± is a 95% interval over users. {passed} of {len(found.splits)} splits pass.")


def _say_table(table: pl.DataFrame, title: str = "") -> None:
    if table.is_empty():
        return
    text = table.to_pandas().to_string(index=False, float_format="%.4f", na_rep="–")
    for line in [*filter(None, [title]), *text.splitlines(), ""]:
        say(line)
