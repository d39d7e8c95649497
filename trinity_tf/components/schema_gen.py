"""Gives the schema that the day is held to."""

import datetime as dt
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from trinity_tf.components.artifacts import Schema, Statistics
from trinity_tf.components.base import Component, Context
from trinity_tf.components.support.history import trusted_days
from trinity_tf.engines.identities import identifying_columns
from trinity_tf.engines.tfdv import log_statistics, schema_pb2, tfdv
from trinity_tf.errors import InputError

_DRIFT = 0.2
_RANGE_SPANS = 10


class SchemaGen(Component):
    """Uses the run folder's own `schema.pbtxt`, or else infers one from the last trusted day."""

    label = "schema"

    def run(self, context: Context, out: Path, statistics: Statistics) -> Schema:
        own = context.folder.schema
        source = None
        if own.exists():
            try:
                schema = text_format.Parse(own.read_text("utf-8-sig"), schema_pb2.Schema())
            except text_format.ParseError as error:
                raise InputError(f"{own}: {error}") from error
        else:
            source, reference = reference_statistics(context) or (context.day, statistics)
            schema = _infer(log_statistics(reference.path))
        (out / "schema.pbtxt").write_text(text_format.MessageToString(schema), encoding="utf-8")
        return Schema(inferred_from=source)


def reference_statistics(context: Context) -> tuple[dt.date, Statistics] | None:
    """The last trusted day that was large enough to judge."""
    past = context.past(Statistics)
    judged = {record.day for record in context.history if record.outcome != "skipped"}
    days = [day for day in trusted_days(context) if day in past and day in judged]
    return (days[-1], past[days[-1]]) if days else None


def _infer(statistics: Any) -> Any:
    """TFDV's inference, loosened where change is normal: new values, and gaps in attributes."""
    schema = tfdv.infer_schema(statistics, infer_feature_shape=False, max_string_domain_size=0)
    by_name = {feature.path.step[0]: feature for feature in statistics.datasets[0].features}
    identifying = identifying_columns(statistics)
    for feature in schema.feature:
        found = by_name[feature.name]
        feature.ClearField("domain_info")
        feature.presence.ClearField("min_fraction")
        if found.HasField("string_stats"):
            if found.string_stats.unique <= 100 and feature.name not in identifying:
                feature.drift_comparator.infinity_norm.threshold = _DRIFT
        elif feature.type == schema_pb2.FLOAT:
            feature.drift_comparator.jensen_shannon_divergence.threshold = _DRIFT
            low, high = found.num_stats.min, found.num_stats.max
            margin = _RANGE_SPANS * max(high - low, abs(high), 1)
            feature.float_domain.min, feature.float_domain.max = low - margin, high + margin
    del schema.string_domain[:]
    return schema
