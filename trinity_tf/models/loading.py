"""Stored models, loaded once however many steps ask for them."""

from functools import lru_cache
from pathlib import Path
from zipfile import BadZipFile

from trinity_tf.errors import InputError
from trinity_tf.models.ranker import Ranker


def load_ranker(path: Path) -> Ranker:
    """The model in an artifact's folder. Callers share it, so they must not train it."""
    return _load(path, (path / "weights.npz").stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _load(path: Path, _modified: int) -> Ranker:
    try:
        return Ranker.load(path)
    except InputError:
        raise
    except (BadZipFile, EOFError, ValueError) as error:
        raise InputError(
            f"{path}: this model is damaged; restore it, or `trinity rollback` to another"
        ) from error
