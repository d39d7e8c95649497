"""The TOML config. Every key is optional; docs/configuration.md explains each."""

import datetime as dt
import glob
import tomllib
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    ConfigDict,
    Field,
    PositiveFloat,
    ValidationError,
    field_validator,
    model_validator,
)

from trinity_tf.errors import InputError
from trinity_tf.schema import beam_options
from trinity_tf.schema.features import MAX_WINDOWS, WINDOWS, check_windows
from trinity_tf.schema.log_config import LogConfig, TablesConfig
from trinity_tf.schema.section import Section, check_keys
from trinity_tf.schema.variants import VARIANTS

CONFIG_NAME = "trinity.toml"
RUN_MARKER = "trinity-run.json"  # Makes a folder a run folder; holds its format and last config.


class FeaturesConfig(Section):
    windows: tuple[str, ...] = Field(default=WINDOWS, max_length=MAX_WINDOWS)

    @field_validator("windows")
    @classmethod
    def _rising(cls, windows: tuple[str, ...]) -> tuple[str, ...]:
        check_windows(windows)
        return windows


class ScoreConfig(Section):
    """Any further key is one of `log.outcomes`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float] = Field(init=False)

    click: float = 1
    satisfied: float = 1
    seconds: float = 0

    @property
    def by_output(self) -> dict[str, float]:
        weights = self.model_dump()
        seconds = weights.pop("seconds")
        return {f"p_{name}": weight for name, weight in weights.items()} | {
            "expected_seconds": seconds
        }


class ModelConfig(Section):
    name: str = "trinity"
    embedding_dim: int = Field(default=6, ge=1, le=128)
    hidden: int = Field(default=64, ge=2, le=4096)
    tower: int = Field(default=32, ge=2, le=4096)
    duration_classes: int = Field(default=4, ge=2, le=32)
    satisfied_class: int = Field(default=3, ge=1)
    satisfied_by: str | None = None
    score: ScoreConfig = ScoreConfig()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.name not in VARIANTS:
            raise ValueError(f"name must be one of {', '.join(VARIANTS)}, not {self.name!r}")
        if self.satisfied_class > self.duration_classes:
            raise ValueError(f"satisfied_class must be at most {self.duration_classes}")
        return self


class TrainingConfig(Section):
    seed: int = Field(default=0, ge=0, lt=2**31)
    learning_rate: float = Field(default=2e-3, gt=0)
    epsilon: float = Field(default=1e-6, gt=0)
    batch_size: int | None = Field(default=None, ge=1, le=65_536)
    epochs: float | None = Field(default=None, gt=0, le=1000)
    weight_decay: float = Field(default=3, ge=0, le=100)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    average_weights: bool = True
    replay_rows: int = Field(default=200_000, ge=0)
    min_token_count: int = Field(default=20, ge=1)


class ValidationConfig(Section):
    max_fault_share: float = Field(default=0.001, ge=0, le=1)
    max_rate_ratio: float = Field(default=1.3, gt=1)
    agreeing_days: int = Field(default=3, ge=2, le=30)
    holidays: list[dt.date] = []


class GateConfig(Section):
    mode: Literal["default", "paper", "off"] = "default"
    holdout_share: float = Field(default=0.1, gt=0, le=0.5)
    holdout_days: int = Field(default=3, ge=1, le=14)
    min_rows: int = Field(default=500, ge=1)
    delta: float = Field(default=0.05, ge=0)


class ExplorationConfig(Section):
    enabled: bool = True
    graduate_after: int = Field(default=500, ge=1)  # Also a new item's budget in the pool.
    policy: Literal["audience", "paper", "posterior", "threshold", "user"] = "audience"
    days: float = Field(default=1.0, gt=0, le=30)
    threshold: float = Field(default=1.0, ge=0, le=100)
    unfiltered_share: float = Field(default=0.05, ge=0, le=1)
    min_slate: int = Field(default=1, ge=1)


class AbConfig(Section):
    control: str | None = None
    shares: dict[str, PositiveFloat] = {}


class RetentionConfig(Section):
    days: int = Field(default=90, ge=35, le=36_500)
    versions: int = Field(default=30, ge=6)


class ScaleConfig(Section):
    beam: list[str] | None = Field(default=None, repr=False)  # May hold secrets.
    shard_rows: int = Field(default=2_000_000, ge=100)
    distribute: bool = False


class PushConfig(Section):
    destination: str | None = None

    @field_validator("destination")
    @classmethod
    def _no_password(cls, url: str | None) -> str | None:
        if url and urlsplit(url).password:
            raise ValueError("the config is stored and shown in reports, so it takes no password")
        return url


class Config(Section):
    log: LogConfig = LogConfig()
    features: FeaturesConfig = FeaturesConfig()
    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()
    validation: ValidationConfig = ValidationConfig()
    gate: GateConfig = GateConfig()
    exploration: ExplorationConfig = ExplorationConfig()
    ab: AbConfig = AbConfig()
    retention: RetentionConfig = RetentionConfig()
    scale: ScaleConfig = ScaleConfig()
    push: PushConfig = PushConfig()

    @model_validator(mode="before")
    @classmethod
    def _apply_the_variants_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given = {
            key: value.model_dump(exclude_unset=True) if isinstance(value, Section) else value
            for key, value in given.items()
        }
        model = given.get("model")
        variant = VARIANTS.get(str(model.get("name"))) if isinstance(model, dict) else None
        for section, defaults in variant.defaults.items() if variant else ():
            if isinstance(given.setdefault(section, {}), dict):
                given[section] = {**defaults, **given[section]}
        return given

    @model_validator(mode="after")
    def _scores_what_it_learns(self) -> Self:
        known = [*ScoreConfig.model_fields, *self.log.outcomes]
        check_keys(self.model.score.model_dump(), known, "model.score: ")
        if self.model.satisfied_by not in (None, *self.log.outcomes):
            raise ValueError(
                f"model.satisfied_by: {self.model.satisfied_by!r} is not one of log.outcomes"
            )
        return self

    def for_model(self, name: str) -> "Config":
        """These settings for another model, whose own defaults replace the present model's."""
        if name == self.model.name:
            return self
        given = self.model_dump(exclude_unset=True)
        for section, defaults in VARIANTS[self.model.name].defaults.items():
            given[section] = {k: v for k, v in given[section].items() if defaults.get(k) != v}
        return parse_config(given | {"model": given.get("model", {}) | {"name": name}}, "--model")


def without_secrets(stored: dict[str, Any]) -> dict[str, Any]:
    """A dumped config as it may be stored or shown. Applying this twice changes nothing more."""
    scale = stored.get("scale", {})
    if not scale.get("beam"):
        return stored
    return stored | {"scale": scale | {"beam": beam_options.storable(scale["beam"])}}


def parse_config(given: dict[str, Any], source: str) -> Config:
    try:
        return Config.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ")
        key = ".".join(map(str, problem["loc"]))
        may_hold_secrets = key == "scale" or key.startswith("scale.beam")
        if problem["type"] != "value_error" and not may_hold_secrets:
            cause += f", not {problem['input']!r}"
        raise InputError(": ".join(filter(None, (source, key, cause)))) from error


def load_config(
    config: "Config | str | Path | None", data: object = None, default: Config | None = None
) -> Config:
    """The given config or file; else the `trinity.toml` that lies with `data`; else `default`.

    Its tables' paths are made absolute: from a file's own folder, or else from the working one.
    """
    if isinstance(config, Config):
        return _with_tables_under(Path(), config)
    path = _beside(data) if config is None else Path(config)
    if path is None:
        return default or Config()
    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from error
    return _with_tables_under(path.parent, parse_config(given, str(path)))


def _with_tables_under(folder: Path, config: Config) -> Config:
    paths = {name: _under(folder, path) for name, path in config.log.tables if path}
    if not paths:
        return config
    log = config.log.model_copy(update={"tables": TablesConfig(**paths)})
    return config.model_copy(update={"log": log})


def _under(folder: Path, path: str) -> str:
    """Where `path` is a glob, the folder's own name must not be read as one."""
    top = str(folder.resolve())
    is_glob = glob.has_magic(path) and not (folder / path).exists()
    return str(Path(glob.escape(top) if is_glob else top) / Path(path).expanduser())


def _beside(data: object) -> Path | None:
    if not isinstance(data, str | Path):
        return None
    path = Path(data).expanduser()
    folder = next((folder for folder in (path, *path.parents) if folder.is_dir()), path)
    return folder / CONFIG_NAME if (folder / CONFIG_NAME).is_file() else None
