"""TFDV's anomalies as findings in plain words."""

from collections.abc import Iterator
from typing import Any

from trinity_tf.engines.tfdv import anomalies_pb2
from trinity_tf.evaluation.findings import Finding

_Info = anomalies_pb2.AnomalyInfo
_GONE = {_Info.SCHEMA_MISSING_COLUMN, _Info.FEATURE_TYPE_NOT_PRESENT}
_RANGE = {_Info.FLOAT_TYPE_BIG_FLOAT, _Info.FLOAT_TYPE_SMALL_FLOAT}
DRIFT = {_Info.COMPARATOR_L_INFTY_HIGH, _Info.COMPARATOR_JENSEN_SHANNON_DIVERGENCE_HIGH}

_MIN_VALUES = 20
_UNIT_RATIO = 20  # A median duration this many times the usual one is in another unit.


def reason_types(info: Any) -> set[int]:
    return {reason.type for reason in info.reason}


def schema_findings(
    anomalies: Any, schema: Any, today: Any, reference: Any | None
) -> Iterator[Finding]:
    """Only a gross violation of an inferred schema blocks."""
    now, before = _by_name(today), _by_name(reference) if reference else {}
    features = {feature.name: feature for feature in schema.feature}
    for key, info in sorted(anomalies.anomaly_info.items()):
        name, kinds = info.path.step[0], reason_types(info)
        message, gross = f"Column {name}: {info.description}", False
        if _Info.SCHEMA_NEW_COLUMN in kinds:
            yield Finding(key=f"new {key}", severity="warning", message=f"Column {name} is new.")
            continue
        if kinds & _GONE:
            message = f"Column {name} is gone or empty."
            gross = name in before and _expected_values(name, before, now) >= _MIN_VALUES
        elif _Info.UNEXPECTED_DATA_TYPE in kinds:
            message, gross = f"Column {name} changed between numbers and text.", True
        elif kinds & _RANGE and name in now:
            stats, domain = now[name].num_stats, features[name].float_domain
            gross = not domain.min <= stats.median <= domain.max
            message = (
                f"Column {name} is out of range: it runs from {stats.min:g} to {stats.max:g}, with "
                f"median {stats.median:g}, and the schema allows {domain.min:g} to {domain.max:g}."
            )
        elif kinds <= DRIFT:
            message = f"The mix of values in {name} drifted. {info.description}"
        yield Finding(
            key=f"schema {key}", severity="lasting" if gross else "warning", message=message
        )
    yield from _unit_change(now.get("duration_s"), before.get("duration_s"))


def _unit_change(now: Any, before: Any) -> Iterator[Finding]:
    if now is None or before is None or min(_count(now), _count(before)) < _MIN_VALUES:
        return
    new, old = now.num_stats.median, before.num_stats.median
    if old and not 1 / _UNIT_RATIO < new / old < _UNIT_RATIO:
        message = f"The median duration_s is {new:g} against {old:g} before; is it in seconds?"
        yield Finding(key="duration unit", severity="lasting", message=message)


def _expected_values(name: str, before: dict[str, Any], now: dict[str, Any]) -> float:
    """How many values the column would have had today, so that a sparse one may be absent."""
    rows = max(map(_count, now.values()), default=0)
    return _count(before[name]) * rows / max(map(_count, before.values()))


def _count(feature: Any) -> int:
    return getattr(feature, feature.WhichOneof("stats")).common_stats.num_non_missing


def _by_name(statistics: Any) -> dict[str, Any]:
    return {feature.path.step[0]: feature for feature in statistics.datasets[0].features}
