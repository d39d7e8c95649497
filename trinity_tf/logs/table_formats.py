"""Folders whose metadata says which of their files hold the table's rows."""

import json
from dataclasses import dataclass
from pathlib import Path, PurePath
from urllib.parse import unquote

from trinity_tf.errors import InputError

_DELTA_LOG = "_delta_log"
_SPARK_LOG = "_spark_metadata"
_UNSUPPORTED = {
    "an Iceberg": "metadata/*.metadata.json*",
    "a Hudi": ".hoodie",
    "a Paimon": "schema/schema-0",
}
_EXPORT = "export its rows as plain Parquet"
# Under these a Delta table's files are plain Parquet. The last two are checked for being in use.
_READER_FEATURES = {
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "columnMapping",
    "deletionVectors",
}


@dataclass(frozen=True)
class Table:
    folder: Path
    files: frozenset[Path]  # Resolved, and as of the latest commit.


def table_at(folder: Path) -> Table | None:
    """The table whose top is `folder`, if any. Raises for a kind that we don't read."""
    if (folder / _DELTA_LOG).is_dir():
        files = _delta_files(folder)
    elif (folder / _SPARK_LOG).is_dir():
        files = _spark_stream_files(folder)
    else:
        for kind, marker in _UNSUPPORTED.items():
            if any(folder.glob(marker)):
                raise InputError(
                    f"{folder}: is {kind} table, which Trinity doesn't read; {_EXPORT}"
                )
        return None
    if missing := [file for file in files if not file.is_file()]:
        raise InputError(f"{folder}: the table lists {missing[0]}, which is missing")
    return Table(folder, frozenset(file.resolve() for file in files))


def is_in_delta_table(file: Path) -> bool:
    return any((folder / _DELTA_LOG).is_dir() for folder in file.resolve().parents)


def _delta_files(folder: Path) -> list[Path]:
    import deltalake
    import polars as pl

    try:
        table = deltalake.DeltaTable(folder.resolve())
        features = set(table.protocol().reader_features or ())
        metadata = table.metadata()
        unsupported = sorted(features - _READER_FEATURES)
        if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
            unsupported.append("column mapping")
        if "deletionVectors" in features and table.deletion_vectors().read_all().num_rows:
            unsupported.append("deletion vectors")
        names = [unquote(name) for name in pl.DataFrame(table.get_add_actions())["path"]]
    except (deltalake.exceptions.DeltaError, OSError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{folder}: cannot be read as a Delta table: {cause}") from error
    keys = [f"/{column}=" for column in metadata.partition_columns]
    if not all(key in unquote(f"/{name}") for key in keys for name in names):
        unsupported.append("partitions that its folders don't name")
    if unsupported:
        raise InputError(
            f"{folder}: is a Delta table with {' and '.join(unsupported)}, "
            f"which Trinity doesn't read; {_EXPORT}"
        )
    return [folder / name for name in names]


def _spark_stream_files(folder: Path) -> list[Path]:
    """Each batch's log is a version line, and then a JSON object for each file it committed."""
    committed = set()
    for batch in (folder / _SPARK_LOG).glob("[0-9]*"):
        try:
            entries = batch.read_text(encoding="utf-8").splitlines()[1:]
            committed |= {PurePath(unquote(json.loads(entry)["path"])).parts for entry in entries}
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{batch}: cannot be read as Spark's list of files") from error
    # The paths are those of the machine that wrote them, so only their ends are compared.
    ends = {path[start:] for path in committed for start in range(len(path))}
    return [file for file in folder.rglob("*") if file.relative_to(folder).parts in ends]
