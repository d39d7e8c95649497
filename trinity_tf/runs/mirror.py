"""Copying the serving version to `push.destination`, a folder or an object store."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from trinity_tf.diagnostics import logger
from trinity_tf.errors import InputError, UnavailableError
from trinity_tf.runs.destination import GRAPH, Destination, Files, open_destination, read_export
from trinity_tf.runs.folder import RELEASE_FILE, RunFolder


def mirror(folder: RunFolder) -> None:
    """Does nothing if the copy is whole, so an upload that failed is finished by the next call.

    TF Serving takes the highest version without checking it, so a failure must not leave one that
    is incomplete.
    """
    config, serving = folder.config(), folder.serving()
    if not (config and config.push.destination):
        return
    with _explained(config.push.destination):
        destination = open_destination(config.push.destination)
        version = serving.version if serving else 0
        is_whole = _inspect(destination, folder, version)
        destination.remove_stages()
        export = read_export(folder.models / str(version))
        if is_whole or GRAPH not in export:
            return
        try:
            destination.put(version, export)
            logger.info("Copied version %d to %s", version, config.push.destination)
        except BaseException:
            with suppress(Exception):  # The store may still be down. The next call tidies up.
                if not _is_whole(destination.read(version, export), export):
                    destination.remove(version)
                destination.remove_stages()
            raise


def _inspect(destination: Destination, folder: RunFolder, serving: int) -> bool:
    """Whether the serving version is there, whole. Removes incomplete ones that it would follow.

    Refuses another run's versions, which would hide ours from TF Serving, or be taken for them.
    """
    for version in reversed(destination.versions()):
        export = read_export(folder.models / str(version))
        if version <= serving and not export:
            break  # Retention has removed our own, so there is nothing to compare it with.
        copy = destination.read(version, export)
        if version > serving or not _is_ours(copy, export):
            raise InputError(
                f"it holds a version {version} from another run folder; choose another"
            )
        if version == serving:
            return _is_whole(copy, export)
        if _is_whole(copy, export):
            break
        destination.remove(version)
    return False


def _is_whole(copy: Files, export: Files) -> bool:
    return all(copy.get(name) == contents for name, contents in export.items())


def _is_ours(copy: Files, export: Files) -> bool:
    """It has our release record, or nothing but our files, which may be cut short."""
    if copy.get(RELEASE_FILE) == export[RELEASE_FILE]:
        return True
    return all(name in export and export[name].startswith(part) for name, part in copy.items())


@contextmanager
def _explained(destination: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each store has exceptions of its own.
        is_mistake = isinstance(error, ValueError | PermissionError | NotADirectoryError)
        raise (InputError if is_mistake else UnavailableError)(
            f"push.destination {destination}: {error}. What `trinity status` shows stands, and the "
            "next `trinity run` copies the serving version"
        ) from error
