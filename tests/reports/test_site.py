import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support import NEW_SCENARIO, artifact, date
from trinity_tf import Server, rollback
from trinity_tf.backend import tf
from trinity_tf.components.artifacts import Model, Statistics
from trinity_tf.engines.tfdv import tfdv
from trinity_tf.reports.site import refresh_site
from trinity_tf.runs.folder import RunFolder


@pytest.fixture
def page():
    """A page that fails the test on any network request, script error or dialog."""
    browser = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        page = (
            playwright.chromium.launch(executable_path=browser).new_context(offline=True).new_page()
        )
        problems = []
        page.on("request", lambda r: r.url.startswith("file:") or problems.append(r.url))
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        yield page
    assert problems == []


def test_a_copy_of_the_site_works_offline(root, tmp_path, page):
    rollback(root, to=1)
    with Server(root, 0, 0) as server:
        server.ranking.rank("u1", "home", [f"i{n}" for n in range(50)])
    refresh_site(RunFolder(root))
    page.goto((shutil.copytree(root / "reports", tmp_path / "copy") / "index.html").as_uri())
    assert "restores version 1" in page.inner_text(".lead")
    assert page.locator(".tag").all_inner_texts()[:2] == ["rollback", "promoted"]
    assert NEW_SCENARIO[:24] in page.text_content("figure")
    assert page.locator("tr:has-text('Beta(')").first.locator("td").all_inner_texts()[::2] == [
        "home",
        "70",
        "50",
    ]

    page.click(f"td a:text('{date(2)}')")
    for text in (
        f"Scenario {NEW_SCENARIO}",
        "The mix of values in scenario",
        "log loss",
        "Lineage",
    ):
        assert text in page.inner_text("body")
    page.fill("#search", "7d home CLICK")
    names = page.locator(".features tbody tr:visible td:first-child")
    cards = [f"7d_home_{card}_click" for card in ("answer", "news", "video")]
    assert sorted(names.all_inner_texts()) == [*cards, "item_7d_home_click"]
    page.locator("button:text('Mean'):visible").first.click()
    assert names.all_inner_texts()[2] == "7d_home_answer_click"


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
