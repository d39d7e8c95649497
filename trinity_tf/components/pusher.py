"""Exports the accepted candidate, checks the export, and publishes it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf.components.artifacts import Evaluation, Examples, Model, Pushed
from trinity_tf.components.base import Component, Context, Verdict
from trinity_tf.errors import InputError
from trinity_tf.models.exported.graph import export
from trinity_tf.models.exported.requests import flat_request, rank_request
from trinity_tf.models.exported.servable import Servable
from trinity_tf.models.loading import load_ranker
from trinity_tf.models.ranker import Ranker
from trinity_tf.runs.releases import publish
from trinity_tf.schema.attributes import PER_REQUEST

_CHECK_ROWS = 256
_CANDIDATES = 32
_TOLERANCE = 1e-4


class ExportMismatchError(InputError):
    """The SavedModel disagrees with the model that was judged, so it is not published."""


@dataclass
class Pusher(Component):
    """With `saved_model=False` the version is recorded but nothing is exported, as for a replay."""

    label = "pushing"
    cached = False

    saved_model: bool = True

    def run(
        self, context: Context, out: Path, examples: Examples, model: Model, evaluation: Evaluation
    ) -> Pushed:
        name, serving = context.relative(model.path), context.folder.serving()
        if serving and serving.model == name:  # Pushed by a run that was then interrupted.
            return Pushed(version=serving.version)

        def write(stage: Path) -> None:
            if self.saved_model:
                export_checked(load_ranker(model.path), examples, stage)

        parent = context.deployed.version if context.deployed else None
        try:
            release = publish(context.folder, write, day=context.day, model=name, parent=parent)
        except ExportMismatchError as error:
            return Pushed(version=None, verdict=Verdict(outcome="rejected", reason=f"{error}."))
        return Pushed(version=release.version)


def export_checked(ranker: Ranker, examples: Examples, folder: Path) -> None:
    """Exports, loads the result in a session as TF Serving does, and compares both signatures with
    the trainer's predictions on some of `examples`."""
    every = sum(examples.rows.values()) // _CHECK_ROWS + 1
    rows = examples.scan().gather_every(every).collect(engine="streaming")
    manifest = export(ranker, folder)
    users_part = [*manifest.user_cells, *manifest.request_attributes, "user_id", "scenario"]
    users_part += ["timestamp", *(n for n in manifest.clock.times if n.startswith(PER_REQUEST))]
    slate = rows.head(_CANDIDATES).with_columns(
        pl.col(name).first() for name in users_part if name in rows.columns
    )
    requests = [
        ("serving_default", flat_request(manifest, rows), rows),
        ("rank", rank_request(manifest, slate), slate),
    ]
    servable = Servable(folder, warm_up=False)
    for signature, inputs, table in requests:
        served = servable.predict(signature, inputs)
        for column in ranker.score(table):
            expected = column.to_numpy()
            got = served[column.name].reshape(expected.shape)
            if not np.allclose(got, expected, rtol=_TOLERANCE, atol=_TOLERANCE / 10):
                raise ExportMismatchError(
                    f"The export is wrong: signature {signature} gives {column.name} up to "
                    f"{np.abs(got - expected).max():.2g} from the trainer's; nothing was pushed"
                )
