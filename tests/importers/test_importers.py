import datetime as dt

import polars as pl
import pytest

from trinity_tf import InputError
from trinity_tf.config import LogConfig
from trinity_tf.importers import ebnerd, kuairand, mind
from trinity_tf.logs.reader import read_log

KUAIRAND = "user_id,video_id,date,time_ms,is_click,is_like,play_time_ms,duration_ms,tab\n"


def as_log(imported, tmp_path):
    imported.events.write_parquet(tmp_path / "events.parquet")
    return read_log(tmp_path / "events.parquet", LogConfig(**imported.config["log"]))


def test_kuairand(tmp_path):
    click = "1,10,20220425,1650812741436,1,1,61800,50000,1\n"
    (tmp_path / "log_standard_4_22_to_5_08_27k_part1.csv").write_text(KUAIRAND + click + click)
    (tmp_path / "log_random_4_22_to_5_08_27k.csv").write_text(
        KUAIRAND + "2,11,20220425,1650812741000,0,0,900,0,0\n"
    )
    (tmp_path / "user_features_27k.csv").write_text(
        "user_id,onehot_feat0,fans_user_num\n1,3.0,150\n"
    )
    (tmp_path / "video_features_basic_27k.csv").write_text('video_id,author_id,tag\n10,5,"39,43"\n')
    (tmp_path / "video_features_statistic_27k.csv").write_text("video_id,play_cnt\n10,99\n")
    imported = kuairand.convert(tmp_path)
    assert imported.notes == ["Dropped 1 exact duplicate rows."]
    assert imported.config["log"]["timezone"] == "Asia/Shanghai"
    log = as_log(imported, tmp_path)
    names = "item_id", "card_type", "click", "item_length_s", "user_onehot_feat0", "item_second_tag"
    assert log.select(names).rows() == [
        ("11", "other", 0, None, None, None),
        ("10", "39", 1, 50, "3", "43"),
    ]
    assert log["duration_s"][1] == pytest.approx(61.8)
    assert not [name for name in log.columns if "like" in name or "cnt" in name]


def test_kuairand_names_a_bad_cell(tmp_path):
    (tmp_path / "log_standard_x_pure.csv").write_text(KUAIRAND + "1,10,20220425,soon,1,1,6,5,1\n")
    with pytest.raises(InputError, match="pure.csv: row 2, column time_ms: 'soon'"):
        kuairand.convert(tmp_path)


def test_mind(tmp_path):
    (tmp_path / "behaviors.tsv").write_text(
        "1\tU1\t11/14/2019 5:45:02 PM\tN7 N8\tN1-1 N2-0\n2\tU2\t11/13/2019 12:05:00 AM\t\tN9-0\n"
    )
    (tmp_path / "news.tsv").write_text(
        'N1\tsports\tgolf\t"Unclosed\t\tu\t[]\t[]\nN2\tnews\tus\tA "b\tc\tu\t[]\t[]\n'
    )
    log = as_log(mind.convert(tmp_path), tmp_path)
    assert log.select(
        "item_id", "card_type", "click", "request_id", "user_history_length"
    ).rows() == [
        ("N9", None, 0, "2", 0),
        ("N1", "sports", 1, "1", 2),
        ("N2", "news", 0, "1", 2),
    ]
    assert log["timestamp"].dt.hour().to_list() == [0, 17, 17]


def test_mind_names_a_bad_cell(tmp_path):
    (tmp_path / "behaviors.tsv").write_text("1\tU1\t11/14/2019 5:45:02 PM\t\tN1-1 N2-7\n")
    with pytest.raises(InputError, match="behaviors.tsv: row 1, column impressions"):
        mind.convert(tmp_path)


@pytest.mark.parametrize("with_articles", [True, False])
def test_ebnerd(tmp_path, with_articles):
    noon = dt.datetime(2023, 5, 20, 12)
    (tmp_path / "train").mkdir()
    pl.DataFrame(
        {
            "impression_id": [1, 2],
            "impression_time": [noon, noon + dt.timedelta(hours=1)],
            "user_id": [5, 6],
            "article_id": [None, 10],
            "device_type": [2, 1],
            "article_ids_inview": [[10, 11], [12]],
            "article_ids_clicked": [[11, 11], [12]],
            "read_time": [999.0, 999.0],
            "next_read_time": [30.0, None],
        }
    ).write_parquet(tmp_path / "train" / "behaviors.parquet")
    if with_articles:
        article = {"article_id": 11, "category_str": "sport", "article_type": "x", "premium": True}
        article |= {"published_time": noon - dt.timedelta(hours=3), "total_pageviews": 7}
        pl.DataFrame([article]).write_parquet(tmp_path / "articles.parquet")
    log = as_log(ebnerd.convert(tmp_path), tmp_path)
    assert log.select("item_id", "scenario", "click", "duration_s").rows() == [
        ("10", "front-mobile", 0, None),
        ("11", "front-mobile", 1, 30),
        ("12", "article-desktop", 1, None),
    ]
    assert not [name for name in log.columns if "total" in name]
    if with_articles:
        assert log.select("card_type", "item_age_h").rows() == [
            (None, None),
            ("sport", 3),
            (None, None),
        ]
