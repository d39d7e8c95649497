"""The standard pipeline with one added component. Copy it and change the rule.

python pipeline/custom_pipeline.py LOG ROOT
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from trinity_tf import Artifact, Component, Context, Pipeline, Verdict
from trinity_tf.components.artifacts import Examples
from trinity_tf.components.splitter import Splitter


class Concentration(Artifact):
    top_user_share: float


@dataclass
class OneUserCheck(Component):
    """Blocks a day on which one user made too many of the clicks."""

    max_share: float = 0.25

    def run(self, context: Context, out: Path, examples: Examples) -> Concentration:
        clicks = examples.scan().group_by("user_id").agg(pl.col("click").sum()).collect()
        clicks.top_k(20, by="click").write_parquet(out / "top_users.parquet")
        share = (clicks["click"].max() or 0) / max(clicks["click"].sum(), 100)
        blocked = Verdict(outcome="blocked", reason=f"One user made {share:.0%} of the clicks.")
        return Concentration(
            top_user_share=share, verdict=blocked if share > self.max_share else None
        )


def build(data: str, root: str) -> Pipeline:
    return Pipeline(data, root).insert(OneUserCheck(), before=Splitter)


if __name__ == "__main__":
    for record in build(*sys.argv[1:]).run():
        print(record.day, record.outcome, record.reason)
