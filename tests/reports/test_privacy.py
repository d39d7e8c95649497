import json

import polars as pl
import pytest

from tests.support import artifact, date, make_day, outcomes, untrained, write_day
from trinity_tf.components.artifacts import Statistics
from trinity_tf.components.statistics_gen import StatisticsGen
from trinity_tf.reports.redaction import without_ids
from trinity_tf.reports.site import refresh_site

ID = "member-"


def write_people(log, day):
    """Fifty users, of whom one takes over on the second day, which TFDV sees as drift."""
    user = pl.col("user_id").str.slice(1).cast(int) % 50
    user = pl.when((user < 25) & (day == 1)).then(0).otherwise(user)
    name = pl.format(ID + "{}", user)
    rows = make_day(day).with_columns(user_id=name, user_mail=name + "@x.org", item_author_id=name)
    write_day(log, day, rows)


def pages(folder):
    return "".join(page.read_text() for page in folder.reports.rglob("*.[hc][ts]*"))


def test_no_page_or_statistic_names_a_user(tmp_path):
    for day in range(3):
        write_people(tmp_path / "log", day)
    pipeline = untrained(tmp_path).replace(StatisticsGen, StatisticsGen())
    pipeline.run(date(1))
    pipeline.folder.schema.write_text(
        'feature { name: "user_id" type: BYTES domain: "staff" }'
        f'string_domain {{ name: "staff" value: "{ID}1" }}'
        f'feature {{ name: "user_mail" type: BYTES string_domain {{ value: "{ID}1@x.org" }} }}'
    )
    assert outcomes(pipeline.run()) == ["blocked"]
    refresh_site(pipeline.folder)
    shown = pages(pipeline.folder)
    assert ID not in shown
    assert '"sport"' in shown
    assert '"#1"' in shown
    for name in ("statistics.pb", "artifact.json"):
        for file in pipeline.folder.root.glob(f"artifacts/*/*/{name}"):
            assert ID.encode() not in file.read_bytes()


def test_the_site_of_an_earlier_release_is_written_anew_without_ids(tmp_path, monkeypatch):
    write_people(tmp_path / "log", 0)
    pipeline = untrained(tmp_path)
    monkeypatch.setattr("trinity_tf.components.statistics_gen.anonymise", lambda _: None)
    (record,) = pipeline.run()
    assert ID.encode() in (artifact(pipeline, Statistics, 0).path / "statistics.pb").read_bytes()
    folder, fault = pipeline.folder, f"a.csv: row 2, column click: '{ID}7' is not 0 or 1"
    folder.commit(record.model_copy(update={"reason": fault, "notes": [fault]}))
    for path in folder.root.glob("artifacts/*/*/lineage.json"):
        lineage = json.loads(path.read_text())
        lineage["config"]["scale"]["beam"] = ["--token=hunter2"]
        path.write_text(json.dumps(lineage))
    (folder.reports / "days").mkdir(parents=True)
    for page in ("index.html", f"days/{date(0)}.html"):
        (folder.reports / page).write_text(f"{ID}1")
    refresh_site(folder)
    shown = pages(folder)
    assert ID not in shown
    assert "hunter2" not in shown
    assert "row 2, column click: the cell is not 0 or 1" in shown


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("row 2, column user_id: '1e17' is a float", "row 2, column user_id: the cell is a float"),
        ("column click: 'o'hara' is not the log's", "column click: the cell is not the log's"),
        ("no column click (its columns are u7, i3; map names)", "no column click (map names)"),
        ("a.csv: cannot be read: could not parse `u7`", "a.csv: cannot be read: could not parse …"),
        ("log/user_id=u7/a.csv: row 2", "log/user_id=…/a.csv: row 2"),
        (
            "Column user_id: Examples contain values missing from the schema: u7 (<1%). ",
            "Column user_id: has values outside the schema.",
        ),
        (
            "The mix of values in user_id drifted. The feature value with maximum difference is: 7",
            "The mix of values in user_id drifted.",
        ),
        ("Column item_topic: Examples contain values missing from the schema: film (~33%).", None),
        ("row 7, column user_id: is empty", None),
    ],
)
def test_a_stored_message_loses_what_may_be_an_id(stored, shown):
    assert without_ids(stored) == (shown or stored)
