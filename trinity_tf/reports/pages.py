"""Rendering templates. Users' text is escaped wherever it lands."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from trinity_tf import atomic
from trinity_tf.reports.redaction import without_ids
from trinity_tf.schema.config import without_secrets


def write_page(template: str, target: Path, **values: Any) -> None:
    atomic.write_text(target, _environment().get_template(template).render(**values))


def number(value: float | None, digits: int | None = None) -> str:
    """Fixed `digits`, or else as many as tell values apart at a glance."""
    if value is None:
        return "–"
    if digits is not None:
        return f"{value:.{digits}f}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trinity_tf.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    environment.filters["without_ids"] = without_ids
    environment.filters["without_secrets"] = without_secrets
    return environment
