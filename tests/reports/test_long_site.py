"""A site of 90 days and 15 scenarios with long names, with days of every outcome."""

import datetime as dt
import shutil

import polars as pl
import pytest

from tests.support import date, make_day, untrained, write_day
from trinity_tf import accept
from trinity_tf.components.statistics_gen import StatisticsGen
from trinity_tf.reports.site import refresh_site
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.records import DayRecord, ScenarioResult
from trinity_tf.runs.releases import publish

NAMES = [f"{n:02}_discover_feed_below_the_fold_on_tablets_in_landscape" for n in range(14)]
NAMES.append("=HYPERLINK(1)")
ACCEPTED, BLOCKED, DAYS = 1, 3, 90
SKIPPED, REJECTED, ROLLED_BACK = 20, 30, 60


def write_log(log):
    for day in range(BLOCKED + 1):
        rows = make_day(day, 9000).with_row_index()
        scenario = (pl.col("index") % 15).replace_strict(dict(enumerate(NAMES)))
        is_treated = pl.col("user_id").str.slice(1).cast(int) % 2 == 0
        arm = pl.when(is_treated).then(pl.lit("new ranker")).otherwise(pl.lit("control"))
        rows = rows.with_columns(scenario=scenario, variant=arm).drop("index")
        if day in (ACCEPTED, BLOCKED):
            rows = rows.with_columns(click=0, duration_s=None)
        write_day(log, day, rows)


def made_up_day(folder, day, version):
    outcome = {SKIPPED: "skipped", REJECTED: "rejected"}.get(day, "promoted")
    if outcome == "promoted":
        version = publish(folder, lambda stage: stage.mkdir(), day=date(day), model="m").version
    scores = {"auc_error": 0.01, "copc": 1 + (day % 5 - 2) / 50, "copc_error": 0.03}
    scenarios = {
        name: ScenarioResult(rows=600, clicks=150 + day % 7, auc=0.7 + day % 9 / 300, **scores)
        for name in (NAMES if outcome != "skipped" else ())
    }
    facts = {"serving_version": version, "scenarios": scenarios, "rows": 600 * len(scenarios)}
    folder.commit(DayRecord(day=date(day), outcome=outcome, reason="As it was.", **facts))
    if day == ROLLED_BACK:
        facts = {"day": date(day - 1), "model": "m", "restored_from": version - 1}
        version = publish(folder, lambda stage: stage.mkdir(), **facts).version
    return version


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The first days go through the pipeline, and the others are only records."""
    base = tmp_path_factory.mktemp("long")
    write_log(base / "log")
    pipeline = untrained(base).replace(StatisticsGen, StatisticsGen())
    pipeline.run()
    accept(base / "run", date(ACCEPTED))
    refresh_site(pipeline.folder)
    version = None
    for day in range(BLOCKED + 1, DAYS):
        version = made_up_day(pipeline.folder, day, version)
    return refresh_site(pipeline.folder).parent


def day_page(site, day):
    return (site / "days" / f"{date(day)}.html").as_uri()


def test_each_kind_of_day_says_what_became_of_it(site, page):
    said = {
        ACCEPTED: "accepted by a person",
        BLOCKED: f"trinity accept --root … --day {date(BLOCKED)}",
        SKIPPED: "add its file to the log",
        REJECTED: "trinity promote",
        ROLLED_BACK: "rolled back to version",
    }
    for day, advice in said.items():
        page.goto(day_page(site, day))
        assert advice in page.inner_text(".advice")
        page.click("a[rel=next]")
        assert page.inner_text("h1").startswith(str(date(day + 1)))

    page.click("text=Overview")
    page.check("#unusual")
    unusual = page.locator("td.day:visible").all_inner_texts()
    assert unusual == [str(date(day)) for day in sorted(said, reverse=True)]
    assert page.locator("summary").count() == len(NAMES)
    assert page.locator("figure").first.locator("rect").count() == DAYS


def test_nothing_is_off_a_phones_screen(site, page):
    page.set_viewport_size({"width": 390, "height": 800})
    others = [(site / name).as_uri() for name in ("index.html", "ab/index.html")]
    for address in (*others, day_page(site, 2), day_page(site, BLOCKED)):
        page.goto(address)
        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        right_edges = "cells => cells.map(cell => cell.getBoundingClientRect().right)"
        assert max(page.locator(".cards td").evaluate_all(right_edges)) <= 390


def test_the_readers_clock_shows_a_stopped_pipeline(site, page):
    page.goto((site / "index.html").as_uri())
    assert not page.is_visible("#stopped")
    page.clock.set_fixed_time(dt.datetime.now() + dt.timedelta(5, hours=1))
    page.reload()
    assert "5 days ago" in page.inner_text("#stopped")


def test_every_link_leads_somewhere_and_names_stay_text(site, page, tmp_path):
    copy = shutil.copytree(site, tmp_path / "copy")
    for file in (copy / "index.html", copy / "ab/index.html", copy / f"days/{date(2)}.html"):
        page.goto(file.as_uri())
        links = page.locator("a").evaluate_all("all => all.map(a => a.getAttribute('href'))")
        assert all((file.parent / link.partition("#")[0]).exists() for link in links)
    assert "'=HYPERLINK(1)" in pl.read_csv(copy / "scenarios.csv")["scenario"]
    assert pl.read_csv(copy / "days.csv").height == DAYS


def test_a_day_is_compared_with_the_last_trusted_one(site, tmp_path):
    folder = RunFolder(shutil.copytree(site.parent, tmp_path / "run"))
    records = folder.days()
    folder.commit(records[BLOCKED].model_copy(update={"accepted_days": []}))
    refresh_site(folder, rebuild=True)
    assert (
        f'Beside <a href="{date(0)}.html">' in (folder.reports / f"days/{date(2)}.html").read_text()
    )
    table = pl.read_csv(site / f"days/{date(BLOCKED)}-features.csv")
    shifts = dict(table.filter(pl.col("scenario").is_null()).select("feature", "shift").rows())
    assert shifts["click"] == pytest.approx(make_day(2, 9000)["click"].mean(), abs=0.02)
    assert shifts["item_topic"] < 0.02
