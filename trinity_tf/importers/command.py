"""`trinity import`: a public data set, written as a log."""

import importlib
from pathlib import Path

from trinity_tf.logs.writer import new_log


def import_log(name: str, source: Path, out: Path) -> list[str]:
    """Converts the data set `name`, and returns what to tell the user."""
    imported = importlib.import_module(f"trinity_tf.importers.{name}").convert(source)
    with new_log(out, f"import {name}", imported.config) as folder:
        imported.events.write_parquet(folder / "events.parquet")
    return [*imported.notes, f"Wrote {imported.events.height:,} rows and their config to {out}."]
