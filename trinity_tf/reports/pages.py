"""Rendering templates and sheets. Users' text stays text wherever it lands."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import polars as pl
from markupsafe import Markup, escape

from trinity_tf import atomic
from trinity_tf.reports import wording
from trinity_tf.reports.redaction import without_ids
from trinity_tf.schema.config import RUN_MARKER, without_secrets

_FORMULA_START = r"^([\s]*[=+\-@])"


def write_page(template: str, target: Path, **values: Any) -> None:
    atomic.write_text(target, _environment().get_template(template).render(**values))


def write_sheet(table: pl.DataFrame, target: Path) -> None:
    """A CSV file. Text that a spreadsheet would take for a formula gets an apostrophe."""
    guarded = table.with_columns(pl.col(pl.String).str.replace(_FORMULA_START, "'$1"))
    with atomic.staged(target) as stage:
        guarded.write_csv(stage, include_bom=True)


def run_folder_of(out: Path) -> Path | None:
    """The run folder whose site `out` is part of, as `run/reports/replay` is."""
    reports = out.resolve().parent
    is_in_site = reports.name == "reports" and (reports.parent / RUN_MARKER).exists()
    return reports.parent if is_in_site else None


def _message(text: str) -> Markup:
    """A stored message, without ids, and with its commands set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(without_ids(text)))))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trinity_tf.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = wording.number
    environment.filters["percent"] = wording.percent
    environment.filters["message"] = _message
    environment.filters["without_secrets"] = without_secrets
    environment.globals["wording"] = wording
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment
