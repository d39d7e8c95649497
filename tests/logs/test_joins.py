"""`[log.tables]`, joined to a log that is read whole."""

import datetime as dt
import gzip

import polars as pl
import pytest

from trinity_tf import InputError, compute_features
from trinity_tf.logs import attribute_tables, values
from trinity_tf.logs.reader import read_log
from trinity_tf.schema.config import Config, load_config

LOG = """timestamp,user_id,item_id,scenario,event_id
2025-03-01 10:00,u,007,home,e1
2025-03-01 11:00,u,7,home,e2
2025-03-01 12:00,,007,home,e3
2025-03-01 13:00,v,c,home,e4
"""


def with_column(name, cells):
    return "".join(f"{a},{b}\n" for a, b in zip(LOG.split("\n"), [name, *cells], strict=False))


LABELLED = with_column("click", [0, 0, 0, 1])


def at(hour, minute=0):
    return dt.datetime(2025, 3, 1, hour, minute, tzinfo=dt.UTC)


@pytest.fixture
def read(tmp_path):
    """Writes the log, its tables and its config into one folder, and reads that."""

    def read(log=LABELLED, settings="", notes=None, **tables):
        (tmp_path / "log.csv").write_text(log)
        for name, text in tables.items():
            (tmp_path / f"{name}.csv").write_text(text)
        paths = "".join(f'tables.{name} = "{name}.csv"\n' for name in tables)
        (tmp_path / "trinity.toml").write_text(f"[log]\n{paths}{settings}")
        note = ([] if notes is None else notes).append
        return read_log(tmp_path, load_config(None, tmp_path).log, note=note)

    return read


def test_columns_take_their_tables_prefix_and_misses_are_counted(read):
    log = read(
        items="item_id,Author,card_type,item_year,duration_s\n007,ann,video,1999,30\n7,bo,,,\n",
        users=",id,age\n0,u,41\n1,w,9\n",
        notes=(notes := []),
    )
    assert log.drop(LABELLED.split("\n")[0].split(",")).to_dict(as_series=False) == {
        "item_author": ["ann", "bo", "ann", None],
        "card_type": ["video", None, "video", None],
        "item_year": [1999, None, 1999, None],
        "item_duration_s": [30, None, 30, None],
        "user_age": [41, 41, None, None],
    }
    assert notes == [
        "Read 4 rows from 1 file.",
        "1 of 4 rows found no match in the items table.",
        "1 of 3 rows found no match in the users table.",
    ]


def test_mapped_names_apply_to_their_own_table(read):
    log = read(
        items="sku,age,kind,Updated,secret\nc,3,video,2025-01-01,x\n",
        users="user_id,age\nv,41\n",
        settings='ignore = ["item_secret"]\n[log.columns]\nitem_id = "sku"\nuser_years = "age"\n'
        'card_type = "kind"\nvalid_from = "updated"',
    )
    assert log[3, 6:].to_dicts() == [{"item_age": 3, "card_type": "video", "user_years": 41}]


def test_a_header_is_known_by_its_key(read):
    log = read(items="Catalogue\nid,note\nc,click|scenario|position|x\n")
    assert log["item_note"][3] == "click|scenario|position|x"


def test_the_logs_own_value_stands_and_the_table_fills_its_gaps(read):
    log = with_column("click,item_author", ["0,1", "0,", "0,", "0,2"])
    authors = read(log, items="item_id,author\n007,ann\n7,bo\n")["item_author"]
    assert authors.to_list() == ["1", "bo", "ann", "2"]


def test_a_row_never_gets_a_later_version(read):
    log = read(
        items="item_id,Valid From,valid_to,price\n"
        "007,2025-03-01 12:00:01,,4\n007,2025-03-01 12:00,x,3\n007,1900-01-01,x,1\n"
        "007,2025-03-01 10:30,x,2\n7,2025-03-01 11:01,,5\nc,,,6\n",
        notes=(notes := []),
    )
    assert log["item_price"].to_list() == [1, None, 3, 6]
    assert "item_valid_to" not in log.columns
    assert notes[1].startswith("1 of 4 rows")


def test_rows_without_a_match_still_show_how_the_file_is_written(read):
    log = read(items="item_id;published;price\nc;01/02/2025;1,500\nunused;25/02/2025;2,5\n")
    assert log["item_published"][3].startswith("2025-02-01")
    assert log["item_price"][3] == 1.5


def test_rows_with_one_key_must_agree(read):
    same = read(items="item_id,price\nc,1\nc,1.0\nunused,1\nunused,2\n")
    assert same["item_price"].to_list() == [None, None, None, 1]
    with pytest.raises(InputError, match=r"row 2 and .*items.csv, row 4: item_id 'c' has two rows"):
        read(items="item_id,price\nc,1\n7,1\nc,2\n")


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"items": "sku,price\nc,1\n"}, "items.csv: no column item_id .its columns are sku, price"),
        ({"items": "item_id,valid_from\nc,soon\n"}, "row 2, column valid_from: 'soon' is not"),
        ({"items": "item_id,price\nc,1,2\n"}, "items.csv: row 2: more cells"),
        ({"items": "item_id,a,item_a\nc,1,2\n"}, "'a' and 'item_a' both mean item_a"),
        ({"users": "user_id,a\n7.31205E+17,1\n"}, "users.csv: row 2, column user_id"),
        ({"outcomes": "id\ne1\n"}, "outcomes.csv: no column event_id"),
        ({"outcomes": "event_id,click\ne1,2\n"}, "outcomes.csv: row 2, column click: '2'"),
        ({"outcomes": "event_id,timestamp\ne1,x\n"}, "outcomes.csv: row 2, column timestamp"),
        ({"outcomes": "event_id\ne1\n", "log": LOG.replace("e2", "")}, "event_id: is empty"),
        ({"settings": 'tables.users = "gone"'}, "log.tables.users: .*gone: no such file"),
    ],
)
def test_a_fault_in_a_table_is_named(read, tables, message):
    with pytest.raises(InputError, match=message):
        read(**tables)


@pytest.mark.parametrize(
    "outcomes",
    [
        "event_id,timestamp\ne1,2025-03-01 11:30\ne1,2025-03-01 10:05\nlost,2025-03-01 10:00\n",
        "event_id,click,timestamp\ne1,0,\ne1,1,2025-03-01 10:05\ne2,,\nlost,1,\n",
        "event_id,click_timestamp,timestamp\ne1,2025-03-01 10:05,2025-03-02\ne2,,\nlost,,\n",
        "event_id,Event Type,timestamp\ne2,share,\ne1,Click,2025-03-01 10:05\nlost,click,\n",
    ],
)
def test_each_shape_of_outcomes_gives_the_same_clicks(read, outcomes):
    log = read(LOG, outcomes=outcomes, notes=(notes := []))
    assert log["click"].to_list() == [1, 0, 0, 0]
    assert log["click_timestamp"].to_list() == [at(10, 5), None, None, None]
    assert notes[-1].startswith("1 of ")
    assert notes[-1].endswith("match no impression.")


def test_a_click_enters_the_counts_when_it_happened(read, tmp_path):
    log = LOG + "2025-03-01 11:45,u,c,home,e5\n"
    read(log, outcomes="event_id,timestamp\ne1,2025-03-01 11:30\n")
    assert compute_features(tmp_path)["1d_all_default_click"].tolist() == [0, 0, 0, 0, 1]


def test_reactions_are_zero_only_where_the_table_has_them(read):
    outcomes = (
        "event_id,timestamp,duration_s,like\ne1,2025-03-01 10:05,9,\ne1,2025-03-01 10:09,,1\n"
    )
    log = read(LOG, 'outcomes = ["like", "hide"]', outcomes=outcomes)
    assert log.select("click", "duration_s", "like", "like_timestamp").rows()[:2] == [
        (1, 9, 1, at(10, 9)),
        (0, None, 0, None),
    ]
    assert "hide" not in log.columns


def test_a_table_of_reactions_adds_no_clicks_to_a_log_that_has_its_own(read):
    log = read(settings='outcomes = ["hide"]', outcomes="event_id,hide\ne1,1\n")
    assert log.select("click", "hide").rows() == [(0, 1), (0, 0), (0, 0), (1, 0)]


def test_repeated_rows_bring_reactions(read):
    log = read(
        "timestamp,user_id,item_id,scenario,click,event_id,like,like_timestamp\n"
        "2025-03-01 10:00,u,a,home,0,e1,0,\n"
        "2025-03-01 10:05,u,a,home,0,e1,1,\n"
        "2025-03-01 10:09,u,a,home,0,e1,0,\n"
        "2025-03-01 11:00,u,a,home,0,e2,,\n"
        "2025-03-01 11:05,u,a,home,0,e2,1,2025-03-01 11:07\n"
        "2025-03-01 12:00,u,a,home,0,e3,1,\n"
        "2025-03-01 12:05,u,a,home,0,e3,1,\n"
        "2025-03-01 13:00,u,a,home,0,e4,,\n"
        "2025-03-01 13:05,u,a,home,0,e4,0,\n",
        'outcomes = ["like"]',
    )
    assert log.select("like", "like_timestamp").rows() == [
        (1, at(10, 5)),
        (1, at(11, 7)),
        (1, None),
        (0, None),
    ]


def test_folders_and_globs_inside_the_log_are_found_from_anywhere(tmp_path, monkeypatch):
    folder = tmp_path / "data [1]"
    (folder / "items").mkdir(parents=True)
    (folder / "log.csv").write_text(LOG)
    pl.DataFrame({"item_id": [7], "size": [1.5]}).write_parquet(folder / "items" / "a.parquet")
    (folder / "items" / "part-0").write_text('{"item_id": "c", "size": "big"}\n')
    (folder / "clicks-1.csv.gz").write_bytes(gzip.compress(b"event_id\ne2\n"))
    (folder / "clicks-2.tsv").write_text("timestamp\tevent_id\tuser_id\n2025-03-02\te4\tv\n")
    (folder / "trinity.toml").write_text('[log.tables]\nitems = "items"\noutcomes = "clicks-*"')
    monkeypatch.chdir(tmp_path)
    stored = load_config(None, folder.name).model_dump(mode="json", exclude_unset=True)
    monkeypatch.chdir("/")
    log = read_log(folder, Config(**stored).log)
    assert log.select("click", "item_size").rows() == [(0, None), (1, "1.5"), (0, None), (1, "big")]


def test_a_table_is_read_once_and_only_its_matches_become_text(tmp_path, monkeypatch):
    items = pl.DataFrame({"item_id": range(1000), "tags": [["a", "b"]] * 1000})
    items.write_parquet(tmp_path / "items.parquet")
    config = Config(log={"tables": {"items": str(tmp_path / "items.parquet")}}).log
    (table,) = attribute_tables.attribute_tables(config, as_text=True)
    sizes, as_text = [], values.as_text
    monkeypatch.setattr(values, "as_text", lambda cells: sizes.append(len(cells)) or as_text(cells))
    table.expect(pl.Series(["1", "2", "3"]))
    for ids in (["1", "2", "1"], ["3"]):
        log, _ = table.join(pl.DataFrame({"item_id": ids, "timestamp": at(1)}))
        assert log["item_tags"].count() == len(ids)
        (tmp_path / "items.parquet").unlink(missing_ok=True)
    assert max(sizes) == 2
