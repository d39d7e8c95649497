"""The pipeline and the replay as users call them: with their report pages."""

import datetime as dt
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from trinity_tf.pipeline.daily import DailyPipeline, Listener, as_date
from trinity_tf.reports.pages import run_folder_of
from trinity_tf.reports.site import link_from_site, refresh_site
from trinity_tf.schema.config import Config, load_config
from trinity_tf.schema.spelling import spell

if TYPE_CHECKING:
    import pandas as pd


class Pipeline(DailyPipeline):
    """Turns the log at `data` into models and a report site under `root`.

    `config` defaults to the `trinity.toml` beside the data, and then to the last run's.
    """

    def __init__(
        self,
        data: str | Path,
        root: str | Path,
        config: Config | str | Path | None = None,
        *,
        reports: bool = True,
    ) -> None:
        super().__init__(data, root, config)
        self.reports = reports

    def _after_the_days(self, listener: Listener) -> None:
        if self.reports:
            listener.working("writing reports")
            refresh_site(self.folder)


def replay(
    data: str | Path,
    test_from: dt.date | str | None,
    out: str | Path,
    models: Sequence[str] = (),
    config: Config | str | Path | None = None,
    listener: Listener | None = None,
    *,
    launches: Mapping[str, dt.date | str] = {},
) -> "pd.DataFrame":
    """Runs the pipeline for each of `models` (by default the config's), and returns their metrics.

    Writes `<model>/predictions.parquet`, `metrics.parquet`, `exploration.parquet` and `index.html`
    under `out`. `launches` hides each scenario's rows before a day; the earliest is the default for
    `test_from`.
    """
    # Imported here, so that a run with nothing to do doesn't wait for TensorFlow.
    from trinity_tf.forgetting.command import forget_again
    from trinity_tf.pipeline.replay import replay_models
    from trinity_tf.reports.replay_page import write_replay_page

    first_days = {spell(name): as_date(day, "a launch's day") for name, day in launches.items()}
    settings, listener = load_config(config, data), listener or Listener()
    replayed = replay_models(data, test_from, Path(out), models, settings, listener, first_days)
    if root := run_folder_of(Path(out)):
        forget_again(root, Path(out))
    write_replay_page(replayed, Path(out))
    link_from_site(Path(out))
    return replayed.metrics.to_pandas()
