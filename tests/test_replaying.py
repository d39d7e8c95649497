import polars as pl
import pytest

from tests.support import date, make_day, write_day, write_days
from trinity_tf import InputError, predict, replay


def test_each_test_day_is_scored_by_the_model_deployed_before_it(trained, tmp_path):
    write_days(tmp_path / "log", 4, launch=2)
    write_day(tmp_path / "log", 4, make_day(4, launch=2).with_columns(click=None))
    table = replay(tmp_path / "log", date(3), tmp_path / "out")

    scores = pl.read_parquet(tmp_path / "out" / "trinity" / "predictions.parquet")
    assert scores.columns == [*make_day(0).columns, "p_click"]
    assert scores["p_click"].count() == 6000
    served = predict(trained.folder.root, make_day(3, launch=2).to_pandas())["p_click"]
    assert scores["p_click"].head(3000).to_list() == pytest.approx(list(served), abs=1e-6)

    figures = table.set_index(["slice", "metric"])
    overall = figures.loc["all", "AUC"]
    assert overall["rows"] == 3000
    assert 0.7 < overall["pooled_low"] < overall["pooled"] < overall["pooled_high"] < 0.9
    assert figures.loc["all", "satisfaction COPC"]["pooled"] == pytest.approx(1, abs=0.2)
    assert figures.loc["all", "duration class accuracy"]["pooled"] > 0.3
    assert figures.loc["cold items", "AUC"]["rows"] == 100
    assert "per-user AUC" in (tmp_path / "out" / "index.html").read_text()


def test_the_test_days_must_be_in_the_log(trained, tmp_path):
    with pytest.raises(InputError, match="the log runs from 2024-03-01 to 2024-03-03"):
        replay(trained.data, "2024-03-01", tmp_path)
