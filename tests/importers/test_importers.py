import datetime as dt

import numpy as np
import polars as pl
import pytest

from trinity_tf import InputError
from trinity_tf.logs.importers.command import import_log
from trinity_tf.logs.reader import read_log
from trinity_tf.schema.config import load_config

KUAIRAND = "user_id,video_id,date,time_ms,is_click,is_like,play_time_ms,duration_ms,tab\n"


def imported(name, folder):
    """The log as a run reads it from `folder/log`, and the notes."""
    out = folder / "log"
    notes = import_log(name, folder, out)
    return read_log(out, load_config(None, out).log), notes


def written(folder):
    return pl.read_parquet(folder / "log" / "*.parquet")


def days(folder):
    return sorted(file.stem for file in (folder / "log").iterdir() if file.name != "trinity.toml")


def test_kuairand(tmp_path):
    click = "1,10,20220425,1650812741436,1,1,61800,50000,1\n"
    (tmp_path / "log_standard_4_22_to_5_08_27k_part1.csv").write_text(KUAIRAND + click + click)
    (tmp_path / "log_random_4_22_to_5_08_27k.csv").write_text(
        KUAIRAND + "2,11,20220425,1650812741000,0,0,900,0,0\n"
    )
    (tmp_path / "user_features_27k.csv").write_text(
        "user_id,onehot_feat0,fans_user_num\n1,3.0,150\n"
    )
    (tmp_path / "video_features_basic_27k.csv").write_text(
        'video_id,author_id,upload_dt,tag\n10,5,2022-04-10,"39,43,7"\n'
    )
    (tmp_path / "video_features_statistic_27k.csv").write_text("video_id,play_cnt\n10,99\n")
    log, notes = imported("kuairand", tmp_path)
    assert notes[:3] == [
        "Left out these columns of the log: date.",
        "Left out the whole month's averages: video_features_statistic_27k.csv.",
        "Dropped 1 exact duplicate rows.",
    ]
    assert days(tmp_path) == ["2022-04-24"]
    names = "item_id", "card_type", "click", "item_length_s", "user_onehot_feat0", "like"
    assert log.select(names).rows() == [
        ("11", "other", 0, None, None, 0),
        ("10", "39", 1, 50, "3", 1),
    ]
    assert log["duration_s"][1] == pytest.approx(61.8)
    assert not [name for name in log.columns if "cnt" in name]
    midnight_in_shanghai = dt.datetime(2022, 4, 9, 16, tzinfo=dt.UTC)
    assert written(tmp_path).select("item_tags", "item_published").rows() == [
        (None, None),
        (["39", "43", "7"], midnight_in_shanghai),
    ]


def test_kuairand_brings_its_reactions_as_outcomes(tmp_path):
    header = KUAIRAND.replace("tab", "tab,is_hate,long_view")
    file = tmp_path / "log_standard_x_pure.csv"
    file.write_text(header + "1,10,0,1650812741436,1,0,6,5,1,0,2\n")
    with pytest.raises(InputError, match="row 2, column long_view: '2' is not 0 or 1"):
        imported("kuairand", tmp_path)
    file.write_text(header + "1,10,0,1650812741436,1,0,6,5,1,0,1\n")
    log, _ = imported("kuairand", tmp_path)
    assert load_config(None, tmp_path / "log").log.outcomes == ["like", "long_view", "hate"]
    assert log.select("like", "long_view", "hate").rows() == [(0, 1, 0)]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("trinity_tf.logs.importers.source._BLOCK_BYTES", 500)
    monkeypatch.setattr("trinity_tf.logs.importers.spill._BATCH_ROWS", 40)
    monkeypatch.setattr("trinity_tf.logs.importers.kuairand._BLOCK_ROWS", 15)


def test_kuairand_streams_parts_sorted_by_user_into_local_days(tmp_path, small_blocks):
    midnight = 1650816000000  # The start of 2022-04-25 in Shanghai.
    times = midnight + np.random.default_rng(0).permutation(np.arange(-100, 100)) * 600_000
    lines = [f"{n // 10},{n},0,{time},1,0,6,5,1\n" for n, time in enumerate(times)]
    liked = f"0,0,0,{times[0]},1,1,6,5,1\n"  # No exact duplicate, though its event is the same.
    for part, rows in enumerate([lines[:120], [*lines[100:], liked]]):
        (tmp_path / f"log_standard_27k_part{part}.csv").write_text(KUAIRAND + "".join(rows))
    videos = [f"{n},{'1.5' if n == 199 else n},{'x' if n == 199 else n},3\n" for n in range(200)]
    (tmp_path / "video_features_basic_27k.csv").write_text(
        "video_id,music_type,video_type,tag\n" + "".join(videos)
    )
    notes = import_log("kuairand", tmp_path, tmp_path / "log")
    assert "Dropped 20 exact duplicate rows." in notes
    assert days(tmp_path) == ["2022-04-24", "2022-04-25"]
    before, after = (pl.read_parquet(tmp_path / "log" / f"{d}.parquet") for d in days(tmp_path))
    assert after["timestamp"].dt.epoch("ms")[0] == midnight
    log = pl.concat([before, after])
    assert log["timestamp"].dt.epoch("ms").to_list() == sorted([*times, times[0]])
    attributes = log.select("item_id", "item_music_type", "item_video_type")
    assert {*attributes.rows()} == {("199", 1.5, "x"), *((str(n), n, str(n)) for n in range(199))}


@pytest.mark.parametrize("time", ["soon", "9999999999999"])
def test_kuairand_names_a_bad_cell_and_writes_nothing(tmp_path, small_blocks, time):
    lines = [f"1,10,20220425,{cell},1,1,6,5,1\n" for cell in [*range(50), time]]
    (tmp_path / "log_standard_x_pure.csv").write_text(KUAIRAND + "".join(lines))
    with pytest.raises(InputError, match=f"pure.csv: row 52, column time_ms: '{time}'"):
        imported("kuairand", tmp_path)
    assert days(tmp_path) == []


def test_a_data_set_with_no_rows_is_refused(tmp_path):
    (tmp_path / "log_standard_x_pure.csv").write_text(KUAIRAND)
    with pytest.raises(InputError, match="holds no impressions"):
        imported("kuairand", tmp_path)


def test_mind(tmp_path):
    (tmp_path / "behaviors.tsv").write_text(
        "1\tU1\t11/14/2019 5:45:02 PM\tN7 N8\tN1-1 N2-0\n2\tU2\t11/13/2019 12:05:00 AM\t\tN9-0\n"
    )
    (tmp_path / "news.tsv").write_text(
        'N1\tsports\tgolf\t"Unclosed\t\tu\t[]\t[]\nN2\tnews\tus\tA "b\tc\tu\t[]\t[]\n'
    )
    log, _ = imported("mind", tmp_path)
    assert days(tmp_path) == ["2019-11-13", "2019-11-14"]
    assert log.select(
        "item_id", "card_type", "click", "request_id", "user_history_length"
    ).rows() == [
        ("N9", None, 0, "2", 0),
        ("N1", "sports", 1, "1", 2),
        ("N2", "news", 0, "1", 2),
    ]
    assert log["timestamp"].dt.hour().to_list() == [0, 17, 17]
    assert written(tmp_path)["item_title"].to_list() == [None, '"Unclosed', 'A "b']
    assert load_config(None, tmp_path / "log").log.kinds == {"item_title": "text"}


def test_mind_names_a_bad_cell(tmp_path):
    (tmp_path / "behaviors.tsv").write_text("1\tU1\t11/14/2019 5:45:02 PM\t\tN1-1 N2-7\n")
    with pytest.raises(InputError, match="behaviors.tsv: row 1, column impressions"):
        imported("mind", tmp_path)


@pytest.mark.parametrize("with_articles", [True, False])
def test_ebnerd(tmp_path, with_articles):
    noon = dt.datetime(2023, 5, 20, 12)
    (tmp_path / "train").mkdir()
    pl.DataFrame(
        {
            "impression_id": [1, 2],
            "impression_time": [noon, noon + dt.timedelta(hours=1)],
            "user_id": [5, 6],
            "article_id": [None, 11],
            "device_type": [2, 1],
            "article_ids_inview": [[10, 11], [12]],
            "article_ids_clicked": [[11, 11], [12]],
            "read_time": [999.0, 999.0],
            "next_read_time": [30.0, None],
            "age": [None, 40],
            "gender": [1, None],
            "is_subscriber": [True, False],
        }
    ).write_parquet(tmp_path / "train" / "behaviors.parquet")
    pl.DataFrame(
        {
            "user_id": [5],
            "impression_time_fixed": [[noon + dt.timedelta(days) for days in (-2, -1, 1)]],
            "read_time_fixed": [[10.0, 20.0, 999.0]],
        }
    ).write_parquet(tmp_path / "train" / "history.parquet")
    if with_articles:
        article = {"article_id": 11, "category_str": "sport", "article_type": "x", "premium": True}
        article |= {"published_time": noon - dt.timedelta(hours=3), "total_pageviews": 7}
        article |= {"title": "Sejr i Parken", "topics": ["Sport", "Fodbold"]}
        republished = article | {"article_id": 12, "published_time": noon + dt.timedelta(days=1)}
        pl.DataFrame([article, republished]).write_parquet(tmp_path / "articles.parquet")
    log, notes = imported("ebnerd", tmp_path)
    users = log.select("^user_.*$").unique(maintain_order=True)
    assert users.to_dict(as_series=False) == {
        "user_id": ["5", "6"],
        "user_age": [None, 40],
        "user_gender": ["1", None],
        "user_is_subscriber": [1, 0],
        "user_history_length": [2, 0],
        "user_history_read_s": [15, None],
    }
    assert "history.parquet has no unclicked rows" in notes[0]
    assert notes[1] == "Left out these columns of behaviors.parquet: read_time."
    assert log.select("item_id", "scenario", "click", "duration_s").rows() == [
        ("10", "front-mobile", 0, None),
        ("11", "front-mobile", 1, 30),
        ("12", "article-desktop", 1, None),
    ]
    assert not [name for name in log.columns if "total" in name]
    assert log["context_device"].to_list() == ["mobile", "mobile", "desktop"]
    if with_articles:
        rows = written(tmp_path)
        assert rows["card_type"].to_list() == [None, "sport", "sport"]
        assert rows["context_page_category"].to_list() == [None, None, "sport"]
        assert rows["item_published"].dt.hour().to_list() == [None, 9, 13]
        assert rows.select("item_title", "item_topics").row(1) == (
            "Sejr i Parken",
            ["Sport", "Fodbold"],
        )
        assert load_config(None, tmp_path / "log").log.kinds == {"item_title": "text"}
