"""The TOML config. Every key is optional; docs/configuration.md explains each."""

import datetime as dt
import difflib
import re
import tomllib
import zoneinfo
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from trinity_tf.errors import InputError
from trinity_tf.schema import beam_options
from trinity_tf.schema.features import MAX_WINDOWS, WINDOWS, check_windows
from trinity_tf.schema.variants import VARIANTS

CONFIG_NAME = "trinity.toml"
RUN_MARKER = "trinity-run.json"  # Makes a folder a run folder; holds its format and last config.

_OUR_COLUMNS = (
    "timestamp",
    "scenario",
    "card_type",
    "click",
    "duration_s",
    "click_timestamp",
    "event_id",
    "request_id",
)
_OUR_OUTPUTS = ("duration", "satisfied", "seconds", "score", "weight", "shift", "age", "outdated")
_SIDES = ("user_", "item_")


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, given: Any) -> Any:
        if isinstance(given, dict) and cls.model_config["extra"] == "forbid":
            _check_keys(given, list(cls.model_fields))
        return given


def _check_keys(given: Iterable[str], known: list[str], where: str = "") -> None:
    for key in given:
        if key not in known:
            near = difflib.get_close_matches(key.lower(), known, 1)
            hint = f"did you mean {near[0]!r}?" if near else f"the keys here are {', '.join(known)}"
            raise ValueError(f"{where}unknown key {key!r}; {hint}")


class LogConfig(Section):
    timezone: str = "UTC"
    grace_hours: float = Field(default=2, ge=0, le=24 * 30)
    timestamp_format: str | None = None
    columns: dict[str, str] = {}
    categorical: list[str] = []
    ignore: list[str] = []
    trusted: list[str] = []
    outcomes: list[str] = []

    @field_validator("outcomes")
    @classmethod
    def _further_columns(cls, names: list[str]) -> list[str]:
        for name in names:
            is_taken = name in (*_OUR_COLUMNS, *_OUR_OUTPUTS) or name.startswith(_SIDES)
            if is_taken or names.count(name) > 1 or not re.fullmatch("[a-z][a-z0-9_]*", name):
                raise ValueError(f"{name!r} must be a further column, with a name such as 'like'")
        return names

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            zoneinfo.ZoneInfo(name)
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError) as error:
            raise ValueError(f"{name!r} is not a time zone such as 'Europe/Paris'") from error
        return name

    @model_validator(mode="after")
    def _ours_on_the_left(self) -> Self:
        for name in self.columns:
            if name not in (*_OUR_COLUMNS, *self.outcomes) and not name.startswith(_SIDES):
                raise ValueError(
                    f'columns: {name!r} is not one of our columns; write ours = "theirs", '
                    'such as user_id = "uid"'
                )
        return self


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
    graduate_after: int = Field(default=500, ge=1)
    unfiltered_share: float = Field(default=0.05, ge=0, le=1)
    min_slate: int = Field(default=1, ge=1)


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
        _check_keys(self.model.score.model_dump(), known, "model.score: ")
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
    """The given config or file; else the `trinity.toml` that lies with `data`; else `default`."""
    if isinstance(config, Config):
        return config
    path = _beside(data) if config is None else Path(config)
    if path is None:
        return default or Config()
    try:
        return parse_config(tomllib.loads(path.read_text(encoding="utf-8-sig")), str(path))
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from error


def _beside(data: object) -> Path | None:
    if not isinstance(data, str | Path):
        return None
    path = Path(data).expanduser()
    folder = next((folder for folder in (path, *path.parents) if folder.is_dir()), path)
    return folder / CONFIG_NAME if (folder / CONFIG_NAME).is_file() else None
