import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from distributed import Client
from polars.testing import assert_frame_equal

from tests.support import artifact, make_day, outcomes, untrained, wait_until, write_day
from trinity_tf import Config, InputError
from trinity_tf.components.artifacts import SHARES, Examples, Statistics
from trinity_tf.components.statistics_gen import StatisticsGen
from trinity_tf.engines.tfdv import tfdv
from trinity_tf.simulation.presets import PRESETS
from trinity_tf.simulation.traffic import simulate_days, write_days


def write_log(base):
    """A launch, a faulty row, an attribute that comes later, and rows that come a day late."""
    base.mkdir(exist_ok=True)
    days = [make_day(day, launch=2) for day in range(3)]
    days[1][5, "click"] = None
    days[2] = days[2].with_columns(item_maker=pl.col("item_id").str.tail(1) + "x")
    for day, rows in enumerate(days):
        write_day(
            base / "log", day, pl.concat([rows, days[0].tail(50 * (day == 2))], how="diagonal")
        )
    return base


def examples_of(pipeline, day):
    return [artifact(pipeline, Examples, day).scan(share).collect() for share in SHARES]


def assert_same_rows(pipeline, expected, days=3):
    for day in range(days):
        for got, wanted in zip(examples_of(pipeline, day), examples_of(expected, day), strict=True):
            assert_frame_equal(got, wanted, check_row_order=False, check_column_order=False)


def detailed(base, config=None):
    return untrained(write_log(base), config).replace(StatisticsGen, StatisticsGen())


def means(pipeline, day):
    statistics = tfdv.load_stats_binary(
        str(artifact(pipeline, Statistics, day).path / "statistics.pb")
    )
    return {
        (dataset.name, dataset.num_examples, feature.path.step[0]): feature.num_stats.mean
        for dataset in statistics.datasets
        for feature in dataset.features
    }


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    pipeline = detailed(tmp_path_factory.mktemp("whole"))
    assert outcomes(pipeline.run()) == ["promoted"] * 3
    return pipeline


@pytest.mark.parametrize("shard_rows", [250, 4000])  # With 4000 the first day is in one piece.
def test_shards_give_the_same_examples(whole, tmp_path, shard_rows):
    pipeline = untrained(write_log(tmp_path), Config(scale={"shard_rows": shard_rows}))
    pipeline.run()
    assert artifact(pipeline, Examples, 2).shards > 2
    assert_same_rows(pipeline, whole)


def test_shards_give_the_same_tastes_reactions_and_slots(tmp_path):
    days = list(simulate_days(replace(PRESETS["positions"], rows=6000, days=3, rows_per_user=50)))
    pipelines = []
    for name, scale in (("whole", {}), ("shards", {"shard_rows": 2500})):
        write_days(days, tmp_path / name / "log")
        config = Config(log={"outcomes": ["like", "hide"]}, scale=scale)
        pipelines.append(untrained(tmp_path / name, config))
        pipelines[-1].run()
    whole, sharded = (
        Examples.load(p.folder.root / p.folder.days()[-1].artifacts["Examples"]) for p in pipelines
    )
    assert sharded.shards > 1
    rows = whole.scan().collect()
    for name in (
        "taste_item_vector_contrast",
        "taste_item_tags_closeness",
        "item_30d_depth",
        "30d_reacted_like",
    ):
        assert rows[name].max() > 0
    assert_frame_equal(
        sharded.scan().collect(), rows, check_row_order=False, check_column_order=False
    )


def test_a_corrected_day_replaces_its_stored_rows_in_shards_too(tmp_path):
    pipelines = []
    for name, scale in (("whole", {}), ("shards", {"shard_rows": 2000})):
        (base := tmp_path / name).mkdir()
        write_day(base / "log", 0, make_day(0))
        write_day(base / "log", 1, make_day(1).with_columns(click=0))
        pipelines.append(untrained(base, Config(scale=scale)))
        assert outcomes(pipelines[-1].run()) == ["promoted", "blocked"]
        for day in (1, 2, 3):
            write_day(base / "log", day, make_day(day))
        pipelines[-1].run()
    assert_same_rows(*pipelines, days=4)


@pytest.mark.parametrize("scale", [{"shard_rows": 2000}, {"beam": []}])
def test_a_day_with_no_sound_row_is_blocked_and_the_next_runs(tmp_path, scale):
    for day, rows in enumerate([make_day(0), make_day(1).drop("user_id"), make_day(2)]):
        write_day(tmp_path / "log", day, rows)
    pipeline = untrained(tmp_path, Config(scale=scale)).replace(StatisticsGen, StatisticsGen())
    assert outcomes(pipeline.run()) == ["promoted", "blocked", "promoted"]


def test_beam_gives_the_same_examples_and_statistics(whole, tmp_path):
    pipeline = detailed(tmp_path, Config(scale={"beam": [], "shard_rows": 2000}))
    pipeline.run(whole.folder.days()[0].day)
    assert_same_rows(pipeline, whole, days=1)
    assert means(pipeline, 0) == pytest.approx(means(whole, 0))


def test_a_runner_that_does_not_exist_is_named(tmp_path):
    with pytest.raises(InputError, match="scale.beam: .*NoSuchRunner"):
        untrained(write_log(tmp_path), Config(scale={"beam": ["--runner=NoSuchRunner"]})).run()


@pytest.fixture
def dask_cluster(tmp_path):
    """A scheduler and two workers, each a process of its own."""
    file, dask = tmp_path / "scheduler.json", [sys.executable, "-m", "dask"]
    shared = [
        "--scheduler-file",
        file,
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    worker = [*dask, "worker", *shared, "--nthreads", "1", "--no-nanny"]
    processes = [
        subprocess.Popen(command, stderr=subprocess.DEVNULL)
        for command in ([*dask, "scheduler", *shared, "--port", "0"], worker, worker)
    ]
    try:
        with Client(scheduler_file=file, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield client
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_dask_cluster_gives_the_same_examples_though_a_worker_is_killed(
    whole, dask_cluster, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # The workers' own folder is another.
    address, pids = dask_cluster.scheduler.address, dask_cluster.run(os.getpid)

    def kill_one_at_work():
        wait_until(lambda: any((tmp_path / "run").glob("artifacts/*/.ExampleGen*/train-*")))
        busy = max(dask_cluster.processing().items(), key=lambda pair: len(pair[1]))
        os.kill(pids[busy[0]], signal.SIGKILL)

    killer = threading.Thread(target=kill_one_at_work)
    options = ["--runner=DaskRunner", f"--dask_client_address={address}"]
    pipeline = detailed(Path(), Config(scale={"beam": options, "shard_rows": 400}))
    killer.start()
    assert outcomes(pipeline.run(whole.folder.days()[1].day)) == ["promoted"] * 2
    killer.join()
    assert len(dask_cluster.nthreads()) == 1
    assert_same_rows(pipeline, whole, days=2)
    assert means(pipeline, 1) == pytest.approx(means(whole, 1))
