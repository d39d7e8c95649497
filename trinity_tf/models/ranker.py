"""The whole model, as a Keras model that can also score tables, grow, and be stored."""

from collections.abc import Iterator
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl

from trinity_tf import atomic
from trinity_tf.backend import keras, tf
from trinity_tf.errors import InputError
from trinity_tf.features.attributes import Attributes, find_attributes
from trinity_tf.layers.affinity import Affinity
from trinity_tf.layers.bins import BinEdges
from trinity_tf.layers.calibration import ScenarioCalibration
from trinity_tf.layers.position_bias import PositionBias, slots_of
from trinity_tf.layers.projection import Blocks, by_row
from trinity_tf.layers.scenario_linear import ScenarioLinear
from trinity_tf.layers.tower import Tower
from trinity_tf.models import calibration
from trinity_tf.models.blockwise import Blockwise
from trinity_tf.models.embeddings import Embeddings
from trinity_tf.models.encoder import Batch, Bins, Encoder
from trinity_tf.models.exported.graph import export
from trinity_tf.models.fitting import FittedModel
from trinity_tf.models.inheritance import inherit
from trinity_tf.models.networks import build_network
from trinity_tf.models.own_network import describe_network
from trinity_tf.models.rehearsal import rehearse
from trinity_tf.models.spec import Spec
from trinity_tf.models.table_reader import TableReader, Values
from trinity_tf.models.tasks import Outputs, tasks_of
from trinity_tf.models.weights import named_weights
from trinity_tf.schema.columns import POSITION
from trinity_tf.schema.config import Config, load_config
from trinity_tf.schema.tasks import CLICK, STEADY

if TYPE_CHECKING:
    import pandas as pd

Table: TypeAlias = "pl.DataFrame | pd.DataFrame"

_BLOCK_CELLS = 2**23
_BIN_ROWS = 30_000


class Ranker(FittedModel):
    """Embeddings, a network, and a calibrated tower for each task. Start with `for_examples`.

    `fit`, `evaluate` and `predict` take batches of `dataset`. With `measured` the first two report
    each task's AUC, which slows a step a little.
    """

    def __init__(self, spec: Spec, bins: Bins, dropout: float = 0, measured: bool = False) -> None:
        super().__init__(name="ranker")
        self.spec, self.bins = spec, bins
        self.encoder = Encoder(spec, bins)
        self.embeddings = Embeddings(spec, dropout)
        self.network = build_network(spec)
        self.tasks = tasks_of(spec, measured)
        self.towers = {task.name: Tower(spec.model.tower, task.units) for task in self.tasks}
        self.calibrations = {
            task.name: ScenarioCalibration(len(spec.scenarios), task.units) for task in self.tasks
        }
        self.linear = ScenarioLinear(len(spec.scenarios))
        self.affinity = Affinity() if spec.item.bags or spec.item.vectors else None
        self.positions = {
            task.name: PositionBias(len(spec.scenarios))
            for task in self.tasks
            if spec.has_position and task.depends_on_position
        }

        self._read = TableReader(spec)
        self._encode = Blockwise(self.encoder)
        self._logits = Blockwise(self.logits)
        self._score = Blockwise(self._outputs_with_steady)
        self(self.encode(pl.DataFrame({"scenario": [""], "card_type": [""]})))  # Makes the weights.

    @classmethod
    def for_examples(
        cls,
        examples: Table,
        config: Config | str | Path | None = None,
        network: keras.Model | None = None,
    ) -> "Ranker":
        """An untrained model whose vocabularies, bins and base rates come from `examples`."""
        rows, settings = as_rows(examples), load_config(config)
        own_network = describe_network(network) if network else None
        attributes = find_attributes(rows, settings.log)
        spec = Spec.empty(settings, own_network).grown(rows, attributes, settings, rows)
        ranker = cls(spec, _fit_bins(spec, rows), settings.training.dropout, measured=True)
        ranker.calibrate(rows)  # Or the shared weights would first have to learn each base rate.
        return ranker

    @classmethod
    def grown(
        cls,
        start: "Ranker | Spec",
        rows: pl.DataFrame,
        attributes: Attributes,
        config: Config,
        sample: pl.DataFrame | None = None,
    ) -> "Ranker":
        """A model for `rows` which keeps all that `start` has learned.

        If `rows` lack the counts, a `sample` of them must have those.
        """
        sample = rows if sample is None else sample
        known: Spec = start if isinstance(start, Spec) else start.spec
        spec = known.grown(rows, attributes, config, sample)
        ranker = cls(spec, _fit_bins(spec, sample), config.training.dropout)
        if isinstance(start, Ranker):
            inherit(ranker, start)
        return ranker

    def logits(self, batch: Batch, training: bool = False) -> dict[str, tf.Tensor]:
        """Each task's logits [row, unit]. Without a `slot`, the position is held equal."""
        embedded = self.embeddings(batch, training=training)
        scenario = by_row(batch["scenario"], embedded.owner)
        shared = self.network(embedded, training=training)
        logits = {
            name: tower(
                shared.by_task.get(name, shared.hidden), shared.profile, shared.profile_owner
            )
            for name, tower in self.towers.items()
        }
        if self.spec.variant.extras:
            blocks = Blocks(embedded.user, embedded.by_candidate)
            logits[CLICK] += self.linear(blocks, scenario, embedded.owner)
            if self.affinity:
                content = Blocks(embedded.user, embedded.content)
                logits[CLICK] += self.affinity(content, embedded.owner)
        if self.spec.is_live:
            logits[CLICK] += batch["live_shift"][:, None]
        for name, bias in self.positions.items():
            logits[name] += bias(scenario, batch.get("slot"))
        return {name: self.calibrations[name](logits[name], scenario) for name in logits}

    def call(self, batch: Batch, training: bool = False) -> Outputs:
        """The export's outputs."""
        logits = self.logits(batch, training)
        outputs: Outputs = {}
        for task in self.tasks:
            outputs |= task.outputs(logits[task.name], outputs)
        weights = self.spec.model.score.by_output
        terms = [weights[name] * output for name, output in outputs.items() if name in weights]
        return outputs | {"score": tf.add_n(terms)}

    def compute_loss(self, inputs: Batch, training: bool = False) -> tf.Tensor:
        logits, losses = self.logits(inputs, training), []
        for task in self.tasks:
            labels, weights, shifts = inputs["targets"][task.name]
            losses.append(task.loss_weight * task(labels, logits[task.name] + shifts, weights))
        loss = tf.add_n(losses)
        self.mean_loss.update_state(loss)
        return loss / self.distribute_strategy.num_replicas_in_sync  # Their gradients are summed.

    def dataset(self, examples: Table, training: bool = False) -> tf.data.Dataset:
        """One element for each example, in order; shuffle and batch it as you like.

        For `training`, some have their scenario hidden, which prepares the model for a launch.
        """
        rng = np.random.default_rng(0) if training else None
        return tf.data.Dataset.from_tensor_slices(self.encode_labelled(as_rows(examples), rng))

    def calibrate(self, examples: Table) -> None:
        """Makes each scenario's predicted rates match those of `examples`. Call it after `fit`."""
        rows = as_rows(examples)
        batch = self.encode_labelled(rows, np.random.default_rng(0))
        calibration.calibrate(self, batch, np.ones(rows.height))

    def export(self, filepath: str | Path) -> None:
        """Writes a SavedModel for TF Serving into a new folder, which appears only when whole."""
        if Path(filepath).exists():
            raise InputError(f"{filepath}: exists; give each version a folder of its own")
        with atomic.staged(Path(filepath)) as stage:
            export(self, stage)

    def encode(self, rows: pl.DataFrame, rng: np.random.Generator | None = None) -> Batch:
        """The network's inputs for a table of examples. With `rng`, some rehearse a launch."""
        return self._encode(self._values(rows, rng), rows.height)

    def encode_labelled(self, rows: pl.DataFrame, rng: np.random.Generator | None = None) -> Batch:
        targets = {task.name: task.targets(rows) for task in self.tasks}
        return self.encode(rows, rng) | self._slots(rows) | {"targets": targets}

    def all_logits(self, batch: Batch) -> dict[str, Any]:
        """`logits` for any number of encoded rows, as arrays."""
        inputs = {name: array for name, array in batch.items() if name != "targets"}
        return self._logits([inputs], len(batch["scenario"]))

    def score(self, rows: pl.DataFrame, as_shown: bool = False) -> pl.DataFrame:
        """The export's outputs, one row for each of a table of examples.

        `as_shown` is for judging by the rows' labels. It takes their positions into account, and
        adds `STEADY`: `p_click` without the shift that follows the scenario's live rate, which
        would hide a fault in the labels.
        """
        known = rows if as_shown else rows.drop(POSITION, strict=False)
        parts = ((self._read(block), self._slots(block)) for block in self._blocks(known))
        outputs = pl.DataFrame(self._score(parts, rows.height))
        return outputs if as_shown else outputs.drop(STEADY)

    def store(self, folder: Path) -> None:
        """Writes what training needs to continue, in a form that can gain scenarios and values."""
        (folder / "spec.json").write_text(self.spec.model_dump_json(), encoding="utf-8")
        arrays = {name: weight.numpy() for name, weight in named_weights(self).items()}
        for side, fitted in asdict(self.bins).items():
            arrays |= {f"bins/{side}/{name}": array for name, array in fitted.items()}
        np.savez(folder / "weights.npz", **arrays)

    @classmethod
    def load(cls, folder: Path, dropout: float = 0) -> "Ranker":
        spec = Spec.model_validate_json((folder / "spec.json").read_bytes())
        with np.load(folder / "weights.npz") as arrays:
            edges = {
                side: BinEdges(arrays[f"bins/{side}/edges"], arrays[f"bins/{side}/typical"])
                for side in (field.name for field in fields(Bins))
            }
            ranker = cls(spec, Bins(**edges), dropout)
            for name, weight in named_weights(ranker).items():
                weight.assign(arrays[name])
        return ranker

    def _outputs_with_steady(self, inputs: tuple[Values, Batch]) -> Outputs:
        values, slots = inputs
        batch = self.encoder(values) | slots
        outputs = self.call(batch)
        p, odds_ratio = outputs["p_click"], tf.exp(batch.get("live_shift", 0.0))
        return outputs | {STEADY: p / (p + (1 - p) * odds_ratio)}

    def _values(
        self, rows: pl.DataFrame, rng: np.random.Generator | None = None
    ) -> Iterator[Values]:
        for block in self._blocks(rows):
            values = self._read(block)
            if rng and self.spec.is_live:
                rehearse(values, self.spec, rng)
            yield values

    def _blocks(self, rows: pl.DataFrame) -> list[pl.DataFrame]:
        vectors = self.spec.user.vectors + self.spec.item.vectors
        width = len(self.spec.user_cells) + sum(vector.size for vector in vectors)
        return list(rows.iter_slices(max(_BLOCK_CELLS // width, 256))) or [rows]

    def _slots(self, rows: pl.DataFrame) -> Batch:
        if not self.spec.has_position:
            return {}
        known = pl.col(POSITION) if POSITION in rows.columns else pl.lit(None, pl.Int32)
        positions = rows.with_columns(known.cast(pl.Int32).fill_null(-1).alias(POSITION))[POSITION]
        return {"slot": slots_of(positions.to_numpy())}


def as_rows(examples: Table) -> pl.DataFrame:
    """A user's examples, with the columns that the pipeline's own would have."""
    rows = examples if isinstance(examples, pl.DataFrame) else pl.from_pandas(examples)
    needed = ("user_id", "item_id", "scenario", "card_type", CLICK)
    if rows.is_empty() or not set(needed) <= set(rows.columns):
        raise InputError("examples must be one or more rows of trinity.compute_examples(...)")
    seconds = pl.col("duration_s") if "duration_s" in rows.columns else pl.lit(None, pl.Float64)
    return rows.with_columns(duration_s=seconds, weight=1.0, shift=0.0)


def _fit_bins(spec: Spec, rows: pl.DataFrame) -> Bins:
    return Bins.fit(spec, rows.gather_every(rows.height // _BIN_ROWS + 1))
