import shutil

import polars as pl
import pytest

from tests.support import NEW_SCENARIO, artifact, date
from trinity_tf import Server, rollback
from trinity_tf.backend import tf
from trinity_tf.components.artifacts import Explanation, Model, Statistics
from trinity_tf.engines.tfdv import tfdv
from trinity_tf.reports.site import refresh_site
from trinity_tf.runs.folder import RunFolder


def test_a_copy_of_the_site_works_offline(root, tmp_path, page):
    rollback(root, to=1)
    with Server(root, 0, 0) as server:
        server.ranking.rank("u1", "home", [f"i{n}" for n in range(50)])
    refresh_site(RunFolder(root))
    page.goto((shutil.copytree(root / "reports", tmp_path / "copy") / "index.html").as_uri())
    assert "restores version 1" in page.inner_text(".lead")
    assert page.locator("td .tag").all_inner_texts()[:3] == ["rollback", "promoted", "rolled back"]
    assert NEW_SCENARIO in page.locator("summary").all_inner_texts()
    assert page.locator("tr:has-text('Beta(')").first.locator("td").all_inner_texts()[::2] == [
        "home",
        "70",
        "50",
    ]
    scores = pl.read_csv(tmp_path / "copy" / "scenarios.csv").filter(scenario="home")["auc"]
    assert scores.is_null().to_list() == [True, False, False]  # No model served the first day.

    page.click(f"td a:text('{date(2)}')")
    for text in (
        f"Scenario {NEW_SCENARIO}",
        "All scenarios, pooled",
        "The mix of values in scenario",
        "rolled back to version 1",
        "What matters to this model",
        "using the CPU",
        "Lineage",
    ):
        assert text in page.inner_text("body")
    moved = page.locator(".moved tr:has-text('scenario')").first.inner_text()
    assert "went from 0.0% to 30.0%" in moved

    page.fill("#search", "7d home CLICK")
    names = page.locator(".features > tbody > tr > td:first-child button")
    cards = [f"7d_home_{card}_click" for card in ("answer", "news", "video")]
    assert sorted(names.all_inner_texts()) == [*cards, "item_7d_home_click"]
    assert "The user's clicks on home_news, in the last 7 days" in page.inner_text(".features")
    page.click("button[data-key=mean]")
    assert names.all_inner_texts()[3] == "7d_home_answer_click"
    page.select_option("#scenario", label=NEW_SCENARIO)
    assert "7d_home_news_click" in names.all_inner_texts()
    page.fill("#search", "item_topic")
    page.select_option("#group", "Attributes")
    names.first.click()
    assert "sport" in page.inner_text(".bins")
    page.fill("#search", "nothing like it")
    assert page.inner_text("#found").startswith("No feature matches")


def test_the_inputs_that_drive_clicks_matter_most(trained):
    found = artifact(trained, Explanation, 2).importances
    loss = {one.group: one.loss for one in found if one.scenario == "home"}
    of_item = loss["Item id"] + loss["Item attributes and card type"] + loss["Item counts"]
    assert of_item > 0.05
    assert abs(loss["Context and hour"]) < 0.01
    assert {one.scenario for one in found} == {"home", NEW_SCENARIO}


def test_the_raw_statistics_and_curves_open_in_their_own_tools(trained):
    statistics = tfdv.load_stats_binary(
        str(artifact(trained, Statistics, 2).path / "statistics.pb")
    )
    assert [d.name for d in statistics.datasets] == [
        "All Examples",
        "scenario_home",
        f"scenario_{NEW_SCENARIO}",
    ]
    overall = {feature.path.step[0]: feature for feature in statistics.datasets[0].features}
    assert overall["user_age"].num_stats.max == 69
    assert overall["30d_home_answer_view"].num_stats.num_zeros == 3000
    model = artifact(trained, Model, 2)
    events = tf.compat.v1.train.summary_iterator(str(next(model.path.glob("*tfevents*"))))
    assert [event.summary.value[0].simple_value for event in events] == pytest.approx(model.losses)
