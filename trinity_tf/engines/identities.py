"""The columns whose values name people, and statistics that count those values without them."""

from typing import Any

from trinity_tf.schema.attributes import PER_REQUEST


def is_personal_id(name: str) -> bool:
    """`user_id`, and ids such as `item_author_id`, which may be users' too."""
    return name.endswith("_id") and name != "item_id"


def identifying_columns(statistics: Any) -> set[str]:
    """The personal ids, and attributes with about a value a user, such as an email or an IP."""
    distinct = {
        feature.path.step[0]: feature.string_stats.unique
        for dataset in statistics.datasets[:1]
        for feature in dataset.features
        if feature.HasField("string_stats")
    }
    users = distinct.get("user_id", 0)
    return {
        name
        for name, values in distinct.items()
        if is_personal_id(name) or (name.startswith(PER_REQUEST) and 2 * values >= users)
    }


def anonymise(statistics: Any) -> None:
    """Replaces each value of an identifying column by its rank, as in `#1`."""
    names = identifying_columns(statistics)
    for dataset in statistics.datasets:
        for feature in dataset.features:
            if feature.path.step[0] not in names and not is_personal_id(feature.path.step[0]):
                continue
            del feature.custom_stats[:]  # Sketches keep values there.
            for rank, top in enumerate(feature.string_stats.top_values, 1):
                top.value = f"#{rank}"
            for rank, bucket in enumerate(feature.string_stats.rank_histogram.buckets, 1):
                bucket.label = f"#{rank}"
