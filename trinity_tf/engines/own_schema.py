"""Holding every row of a day to the user's own schema."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from trinity_tf.engines.anomalies import DRIFT, reason_types
from trinity_tf.engines.exact_statistics import exact_statistics
from trinity_tf.engines.identities import is_personal_id
from trinity_tf.engines.tfdv import anomalies_pb2, schema_pb2, statistics_pb2, tfdv
from trinity_tf.evaluation.findings import Finding

_Info = anomalies_pb2.AnomalyInfo
_WARNINGS = DRIFT | {_Info.SCHEMA_NEW_COLUMN}
_ROW_DRIFT = {_Info.COMPARATOR_LOW_NUM_EXAMPLES, _Info.COMPARATOR_HIGH_NUM_EXAMPLES}
_QUOTES_NO_VALUE = {
    _Info.FEATURE_TYPE_LOW_FRACTION_PRESENT,
    _Info.FEATURE_TYPE_LOW_NUMBER_PRESENT,
    _Info.FEATURE_TYPE_LOW_UNIQUE,
    _Info.FEATURE_TYPE_HIGH_UNIQUE,
    _Info.SCHEMA_MISSING_COLUMN,
    _Info.UNEXPECTED_DATA_TYPE,
}
_MAX_DESCRIPTION = 300


def violations(
    rows: pl.LazyFrame, own_rows: int, schema: Any, rows_before: int | None, private: set[str]
) -> Any:
    """TFDV's anomalies for all the rows that arrived, with no value of a `private` column.

    The number of examples is that of the day's own rows: late ones don't make up for a short day.
    """
    of_columns = schema_pb2.Schema()
    of_columns.CopyFrom(schema)
    of_columns.ClearField("dataset_constraints")
    anomalies = tfdv.validate_statistics(exact_statistics(rows, schema), of_columns)
    for info in anomalies.anomaly_info.values():
        if info.path.step[0] in private or is_personal_id(info.path.step[0]):
            _withhold_values(info)

    of_size = schema_pb2.Schema(dataset_constraints=schema.dataset_constraints)
    before = _of_size(rows_before) if rows_before else None
    size = tfdv.validate_statistics(_of_size(own_rows), of_size, previous_statistics=before)
    if size.HasField("dataset_anomaly_info"):
        anomalies.dataset_anomaly_info.CopyFrom(size.dataset_anomaly_info)
    elif size.data_missing and schema.dataset_constraints.min_examples_count:
        # TFDV checks nothing when there are no examples.
        anomalies.dataset_anomaly_info.reason.add(
            type=_Info.DATASET_LOW_NUM_EXAMPLES, description="The dataset has no examples."
        )
    return anomalies


def violation_findings(anomalies: Any) -> Iterator[Finding]:
    for reason in anomalies.dataset_anomaly_info.reason:
        yield Finding(
            key="schema rows",
            severity="warning" if reason.type in _ROW_DRIFT else "broken",
            message=f"The number of rows is outside the schema's limits. {reason.description}",
        )
    for key, info in sorted(anomalies.anomaly_info.items()):
        name, description = info.path.step[0], info.description.strip()
        if len(description) > _MAX_DESCRIPTION:
            description = description[:_MAX_DESCRIPTION] + "…"
        is_gone = _Info.SCHEMA_MISSING_COLUMN in reason_types(info)
        message = f"Column {name} is gone or empty." if is_gone else f"Column {name}: {description}"
        yield Finding(key=f"schema {key}", severity="broken", message=message)


def keep_only_warnings(anomalies: Any) -> None:
    """Drift and new columns are all that the sampled statistics have to say."""
    anomalies.ClearField("dataset_anomaly_info")
    for key, info in list(anomalies.anomaly_info.items()):
        reasons = [reason for reason in info.reason if reason.type in _WARNINGS]
        if not reasons:
            del anomalies.anomaly_info[key]
            continue
        description = " ".join(reason.description for reason in reasons)
        info.CopyFrom(
            _Info(path=info.path, severity=_Info.WARNING, reason=reasons, description=description)
        )


def _withhold_values(info: Any) -> None:
    for reason in info.reason:
        if reason.type not in _QUOTES_NO_VALUE:
            reason.description = f"{reason.short_description}."
    info.description = " ".join(reason.description for reason in info.reason)


def _of_size(rows: int) -> Any:
    return statistics_pb2.DatasetFeatureStatisticsList(datasets=[{"num_examples": rows}])
