"""Erasing ids that messages quote, and that earlier releases kept in TFDV's files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import anomalies_pb2

from trinity_tf.forgetting.files import files_in, replaced
from trinity_tf.reports.feature_views import stored_statistics
from trinity_tf.reports.redaction import schema_without_ids, without_ids

_MESSAGES = (
    *("reason", "notes", "message", "error"),
    *("first_fault", "fault_throughout", "unreadable", "unreadable_files"),
)


def erase_mentions(places: Sequence[Path], records: Sequence[Path], names: Sequence[str]) -> None:
    """A message that holds one of the `names` is stored as the reports show it."""

    def mentions(text: str) -> bool:
        return pl.Series([text]).str.contains_any(list(names)).item()

    def cleaned(value: Any, is_message: bool = False) -> Any:
        if isinstance(value, dict):
            return {key: cleaned(inner, key in _MESSAGES) for key, inner in value.items()}
        if isinstance(value, list):
            return [cleaned(inner, is_message) for inner in value]
        return without_ids(value) if is_message and value and mentions(str(value)) else value

    patterns = ("artifact.json", "source.json", "days/*.json")
    for file in [*records, *(file for one in patterns for file in files_in(places, one))]:
        stored = json.loads(file.read_bytes())
        if (fields := cleaned(stored)) != stored:
            _write(file, json.dumps(fields, indent=2).encode())
    for file in files_in(places, "statistics.pb"):
        _write(file, stored_statistics(file.parent).SerializeToString())
    for file in files_in(places, "*.pbtxt"):
        if mentions(text := file.read_text(encoding="utf-8")):
            _write(file, _without_values(file.name, text).encode())


def _without_values(name: str, text: str) -> str:
    if name == "schema.pbtxt":
        return schema_without_ids(text, set())
    if name != "anomalies.pbtxt":
        return text
    anomalies = text_format.Parse(text, anomalies_pb2.Anomalies())
    anomalies.ClearField("baseline")  # A copy of the schema.
    for column, anomaly in anomalies.anomaly_info.items():
        for described in (anomaly, *anomaly.reason):
            heading = f"Column {column}: "
            described.description = without_ids(heading + described.description)[len(heading) :]
    return text_format.MessageToString(anomalies)


def _write(file: Path, content: bytes) -> None:
    if content != file.read_bytes():
        with replaced(file) as stage:
            stage.write_bytes(content)
