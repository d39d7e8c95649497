"""What each model version knows, so that an answer can say what it didn't."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from trinity_tf.errors import UnavailableError
from trinity_tf.models.exported.manifest import Manifest
from trinity_tf.serving.predict.manager import ModelManager
from trinity_tf.serving.ranking.scorers import Scorer, describe

_REMEMBERED = 32
_DESCRIBE = {"request": np.array([b""], object)}


class Known(NamedTuple):
    manifest: Manifest
    scenarios: frozenset[str]
    attributes: frozenset[str]

    @classmethod
    def of(cls, manifest: Manifest) -> "Known":
        """A time is sent under its own name, though the model reads its age."""
        names = *manifest.request_attributes, *manifest.item_attributes, *manifest.clock.times
        return cls(manifest, frozenset(manifest.scenarios), frozenset(names))

    def unknown(self, attributes: Iterable[str]) -> list[str]:
        return sorted(set(attributes) - self.attributes)

    def warnings(self, version: int, serving: Manifest) -> list[str]:
        """The state keeps what the serving version reads, and this one may read more."""
        own = self.manifest
        lost = [name for name in own.item_attributes if name not in serving.item_attributes]
        if own.features != serving.features:
            kept = {*serving.user_cells, *serving.item_cells}
            lost += [name for name in (*own.user_cells, *own.item_cells) if name not in kept]
        if not lost:
            return []
        return [
            f"Version {version} was scored without {len(lost)} of its inputs, such as {lost[0]}, "
            "because the serving version no longer reads them."
        ]


class Versions:
    def __init__(self, scorer: Scorer, manager: ModelManager | None) -> None:
        """With no `manager`, the scorer is a model server."""
        self._scorer, self._manager, self._last_seen = scorer, manager, 0
        self.known = lru_cache(_REMEMBERED)(self._known)
        self.follow()

    def serving(self) -> int:
        """It never waits for a model server, and gives what `follow` last saw there."""
        return self._manager.kept()[0] if self._manager else self._last_seen

    def follow(self) -> None:
        if not self._manager:
            with suppress(UnavailableError):
                self._last_seen, _ = self._scorer.predict("describe", _DESCRIBE)

    def _known(self, version: int) -> Known:
        return Known.of(describe(self._scorer, version)[1])
