"""TensorFlow Data Validation, imported quietly, and its statistics on disk."""

from pathlib import Path
from typing import Any

from trinity_tf.backend import silenced
from trinity_tf.features.cells import is_cell

with silenced():
    import tensorflow_data_validation as tfdv
    from tensorflow_data_validation.statistics.stats_impl import generate_statistics_in_memory
    from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2, statistics_pb2

__all__ = ["anomalies_pb2", "generate_statistics_in_memory", "schema_pb2", "statistics_pb2", "tfdv"]


def log_statistics(folder: Path) -> Any:
    """A day's statistics for all rows and the log's own columns, which is what a schema covers.

    The counts are left out: they follow from the log, and they drift while their windows fill.
    """
    stored = statistics_pb2.DatasetFeatureStatisticsList.FromString(
        (folder / "statistics.pb").read_bytes()
    )
    overall = stored.datasets[0]
    features = [feature for feature in overall.features if not is_cell(feature.path.step[0])]
    result = statistics_pb2.DatasetFeatureStatisticsList()
    result.datasets.add(num_examples=overall.num_examples, features=features)
    return result
