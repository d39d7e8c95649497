"""Rank's own candidates: the live catalogue, and the pool of new items."""

from contextlib import ExitStack

import numpy as np
import pytest

from tests.ranking.test_json import send
from tests.ranking.test_service import NOW, serving
from tests.support import metric
from trinity_tf import Config
from trinity_tf.client import impression
from trinity_tf.errors import LimitError
from trinity_tf.serving.ranking.upkeep import open_service
from trinity_tf.serving.retrieval import indexes, stock
from trinity_tf.serving.retrieval.shortlists import Wanted
from trinity_tf.serving.retrieval.sketch import Sketch, best
from trinity_tf.serving.state.batches import Impression
from trinity_tf.serving.state.catalog import ItemDetails

SECOND = 10**9
BUDGET = 10  # Every item of the log has had more.
TOPICS = ("sport", "food", "film")
LOGGED = [f"i{n}" for n in range(70)]


@pytest.fixture(scope="module")
def served(trained, tmp_path_factory):
    config = Config(exploration={"graduate_after": BUDGET, "policy": "user"})
    state = tmp_path_factory.mktemp("retrieval") / "state.sqlite"
    with serving(trained.folder.root, state=state, config=config) as both:
        yield both


@pytest.fixture
def opened(served, trained, tmp_path):
    """Opens a service on one fresh state. Two of them are replicas."""
    with ExitStack() as stack:

        def open_one(**exploration):
            config = Config(exploration={"graduate_after": BUDGET, **exploration})
            state = tmp_path / "state.sqlite"
            return open_service(
                trained.folder, served[0].ranking.scorer, config, state, True, stack
            )

        yield open_one


def publish(service, count, at=NOW):
    items = {
        f"new{n}": ItemDetails(("news", "video")[n % 2], {"item_topic": TOPICS[n % 3]})
        for n in range(count)
    }
    service.state.upsert({}, items, [], at)
    return list(items)


def explore(service, user, now=NOW, slots=2):
    ranked = service.rank(user, "home", ["i20"], as_of=now, wanted=Wanted(explore=slots))
    return list(ranked.explored)


def show(service, user, item_ids, now=NOW):
    shown = [
        Impression(f"{user}-{item}-{now}", now, user, item, "home", "", "", "{}", "{}")
        for item in item_ids
    ]
    service.record(shown, [])


def ids(slate):
    return [item.item_id for item in slate.items]


def test_with_no_candidates_the_slate_is_the_best_of_the_catalogue(served):
    server, client = served
    slate = client.rank("u1", "home", as_of=NOW)
    assert ids(slate) == ids(client.rank("u1", "home", LOGGED, as_of=NOW))[:10]

    request = {"user_id": "u1", "scenario": "home", "as_of_ns": NOW, "top": 3}
    status, answer = send(server, "/v1/rank", request)
    assert (status, answer["slate"]["item_ids"]) == (200, ids(slate)[:3])


def test_retrieval_keeps_to_card_types_and_leaves_out_the_excluded_and_the_retired(served):
    _, client = served

    def videos(**asked):
        return ids(client.rank("u2", "home", top=4, card_types=["video"], as_of=NOW, **asked))

    top = videos()
    assert [int(item_id[1:]) % 2 for item_id in top] == [1] * 4
    assert videos(exclude=top[:1])[:3] == top[1:]
    client.upsert(retired=top[:2])
    assert videos()[:2] == top[2:]
    client.upsert(items={item_id: {} for item_id in top[:2]})
    assert videos() == top
    assert not client.rank("u2", "home", card_types=["podcast"], as_of=NOW).items


def test_an_upserted_item_joins_the_slate_until_its_budget_is_spent(served):
    server, client = served
    client.upsert(items={"fresh": {"card_type": "news", "item_topic": "sport"}})
    slate = client.rank("u3", "home", LOGGED, top=3, explore=2, as_of=NOW)
    assert (slate.explored, slate.pool_size) == (["fresh"], 1)
    assert ids(slate) == [*ids(client.rank("u3", "home", LOGGED, top=2, as_of=NOW)), "fresh"]
    page = server.gate.metrics.as_text().decode()
    assert metric(page, "trinity_pool_slots_total", kind="filled") == 1

    client.record([impression("f", NOW - 1, "u3", "fresh", "home")])
    assert not client.rank("u3", "home", LOGGED, explore=2, as_of=NOW).explored
    assert client.rank("u4", "home", LOGGED, explore=2, as_of=NOW).explored == ["fresh"]
    client.record([impression(f"f{n}", NOW - 1, "", "fresh", "other") for n in range(BUDGET - 1)])
    assert not client.rank("u5", "home", LOGGED, explore=2, as_of=NOW).pool_size
    client.upsert(retired=["fresh"])


def test_offers_hold_the_budget_for_a_while_and_only_impressions_spend_it(opened):
    service = opened(policy="user")
    (item,) = publish(service, 1)
    offered = [explore(service, f"u{n}") for n in range(BUDGET + 2)]
    assert offered == [[item]] * BUDGET + [[], []]
    assert explore(service, "u99", NOW + 601 * SECOND) == [item]


def test_a_stock_that_is_kept_offers_no_spent_or_retired_item(opened, monkeypatch):
    monkeypatch.setattr(stock, "_LARGE", 1)
    monkeypatch.setattr(stock, "_KEPT_S", 3600)
    service = opened(policy="user")
    *items, retired = publish(service, 3)
    assert len(explore(service, "u0", slots=3)) == 3
    service.upsert({}, {}, [retired])
    offered = [sorted(explore(service, f"u{n}", slots=3)) for n in range(1, BUDGET + 1)]
    assert offered == [items] * (BUDGET - 1) + [[]]


def test_replicas_share_each_budget(opened):
    first, second = opened(policy="user"), opened(policy="user")
    assert not explore(second, "u0")
    (item,) = publish(first, 1)
    assert explore(second, "u0") == [item]
    for user in range(BUDGET):
        show(first, f"u{user}", [item])
    assert not explore(second, "u99")


def test_no_item_starves_or_overspends_and_each_finds_better_users_than_the_average(opened):
    service, users = opened(), [f"u{n}" for n in range(300)]
    new = publish(service, 6)
    p = {}
    for user in users:
        ranked = service.rank(user, "home", new, as_of=NOW)
        p[user] = dict(zip(ranked.item_ids, ranked.outputs["p_satisfied"], strict=True))
    audience = {item: [] for item in new}
    for number, user in enumerate(users):
        now = NOW + number * 288 * SECOND
        service.indexes.step()
        picks = explore(service, user, now, slots=6)
        show(service, user, picks, now)
        for item in picks:
            audience[item].append(p[user][item])
    for item, theirs in audience.items():
        assert len(theirs) == BUDGET
        assert np.mean(theirs) > 1.3 * np.mean([p[user][item] for user in users])


def test_a_large_catalogue_is_searched_by_estimate_and_the_top_is_found(opened):
    service = opened(enabled=False)
    everything = [*LOGGED, *publish(service, 1500)]
    service.rank("u0", "home", [], as_of=NOW)
    while service.indexes.step():
        pass
    found = []
    for user in (f"u{n}" for n in range(20)):
        retrieved = service.rank(user, "home", [], as_of=NOW)
        tenth = service.rank(user, "home", everything, as_of=NOW).outputs["score"][9]
        assert len(retrieved.candidates) <= 256
        found += (retrieved.outputs["score"] >= tenth - 1e-6).tolist()
    assert len(found) == 200
    assert np.mean(found) >= 0.9


def test_only_so_many_scenarios_have_an_index(opened, monkeypatch):
    monkeypatch.setattr(indexes, "MAX_SCENARIOS", 1)
    service = opened()
    assert len(service.rank("u1", "launched today", [], as_of=NOW).order) == 10
    with pytest.raises(LimitError, match="up to 1 scenarios"):
        service.rank("u1", "home", [], as_of=NOW)


def test_a_users_scores_are_recovered_from_a_few_items_when_they_mix_the_panels():
    rng = np.random.default_rng(0)
    traits, tastes = rng.standard_normal((3000, 8)), rng.standard_normal((8, 33))
    panel, user = np.hsplit(traits @ tastes, [32])
    sketch, places = Sketch(32), np.arange(3000)
    sketch.make_room(3000)
    sketch.put(places, panel)
    probes = sketch.telling(places, 64)
    estimated = sketch.estimate(sketch.regression(probes), user[probes, 0], places[::2])
    assert estimated == pytest.approx(user[::2, 0], abs=0.01)


@pytest.mark.parametrize(("size", "unknown"), [(5, 0), (50, 0.5), (9000, 0.3), (9000, 0.999)])
def test_the_best_are_those_that_a_sort_would_give(size, unknown):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(size) < unknown, np.nan, rng.integers(300, size=size))
    np.testing.assert_array_equal(np.sort(-values[best(values, 20)]), np.sort(-values)[:20])
