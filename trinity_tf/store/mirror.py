"""Copying the serving version to `push.destination`, which may be an object store."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import fsspec

from trinity_tf.errors import InputError
from trinity_tf.store.folder import RELEASE_FILE, RunFolder

_GRAPH = "saved_model.pb"


def mirror(folder: RunFolder) -> None:
    """Does nothing if the copy is whole, so an upload that failed is finished by the next call.

    An object store cannot rename a folder. TF Serving fails to load a version that has no graph,
    and tries again later, but it may load one that lacks other files. So the graph goes last.
    """
    config, serving = folder.config(), folder.serving()
    if not (config and config.push.destination):
        return
    with _explained(config.push.destination):
        store, base = fsspec.core.url_to_fs(config.push.destination, use_listings_cache=False)
        paths = store.ls(base, detail=False) if store.exists(base) else []
        names = (path.rstrip("/").rpartition("/")[2] for path in paths)
        there = [int(name) for name in names if name.isdecimal()]
        if there:
            _check_ours(store, f"{base}/{max(there)}", folder, max(there))
        source = folder.models / str(serving and serving.version)
        target = f"{base}/{source.name}"
        if not (source / _GRAPH).exists() or store.exists(f"{target}/{_GRAPH}"):
            return
        files = [
            file.relative_to(source).as_posix() for file in source.rglob("*") if file.is_file()
        ]
        for name in sorted(files, key=lambda name: name == _GRAPH):
            path = f"{target}/{name}"
            store.makedirs(path.rpartition("/")[0], exist_ok=True)
            with store.transaction, store.open(path, "wb") as file:  # Whole on a plain disk too.
                file.write((source / name).read_bytes())


def _check_ours(store: Any, newest: str, folder: RunFolder, version: int) -> None:
    """Another run's versions would hide ours from TF Serving, or be taken for them."""
    serving, own = folder.serving(), folder.models / str(version) / RELEASE_FILE
    if not serving or version > serving.version:
        is_ours = False
    elif own.exists() and store.exists(f"{newest}/{_GRAPH}"):
        theirs = f"{newest}/{RELEASE_FILE}"
        is_ours = store.exists(theirs) and store.cat_file(theirs) == own.read_bytes()
    else:
        is_ours = True
    if not is_ours:
        raise InputError(f"it holds a version {version} from another run folder; choose another")


@contextmanager
def _explained(destination: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each store has exceptions of its own.
        raise InputError(
            f"push.destination {destination}: {error}. What `trinity status` shows stands, and the "
            "next `trinity run` copies the serving version"
        ) from error
