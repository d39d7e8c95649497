"""The ranking service as JSON, and what it shares with gRPC: answers, refusals and metrics."""

import codecs
import http.client
import itertools
import json
import shutil
import threading
import time
from contextlib import ExitStack, closing

import grpc
import pytest
from google.protobuf import json_format
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support import NEW_SCENARIO, metric, wait_until
from trinity_tf import Access, Server
from trinity_tf.client import Client, RankingWarning, impression
from trinity_tf.errors import UnavailableError
from trinity_tf.serving import limits
from trinity_tf.serving.ranking import ranking_pb2, ranking_pb2_grpc
from trinity_tf.serving.state.catalog import ItemDetails

NOW = 1_709_510_400 * 10**9
ITEMS = [f"i{n}" for n in range(10, 70)]
SLATE = {"user_id": "u1", "scenario": "home", "item_ids": ITEMS, "as_of_ns": NOW}
SHOWN = {"event_id": "e", "timestamp_ns": NOW, "item_id": "i", "scenario": "home"}
TOKEN = {"Authorization": "Bearer secret"}


@pytest.fixture(scope="module")
def server(trained, tmp_path_factory):
    root = shutil.copytree(trained.folder.root, tmp_path_factory.mktemp("json") / "run")
    shutil.rmtree(root / "online", ignore_errors=True)
    with Server(root, 0, 0, access=Access(token="secret")) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with Client(server.address(server.port), token="secret") as client:
        yield client


def connect(server):
    return closing(http.client.HTTPConnection(server.host, server.rest_port, timeout=30))


def send(server, path, body=None, headers=TOKEN):
    if not isinstance(body, bytes | None):
        body = json.dumps(body).encode()
    with connect(server) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        reply = connection.getresponse()
        return reply.status, json.load(reply)


def counted(server, method, code):
    text = server.gate.metrics.as_text().decode()
    return metric(text, "trinity_requests_total", method=method, code=code)


def grpc_health(server):
    with grpc.insecure_channel(server.address(server.port)) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), 5)
    return health_pb2.HealthCheckResponse.ServingStatus.Name(reply.status)


def spy(monkeypatch, server, method, result=None):
    calls = []
    monkeypatch.setattr(server.ranking, method, lambda *given: calls.append(given) or result)
    return calls


def test_the_version_is_reported_before_any_rank(server):
    text = server.gate.metrics.as_text().decode()
    assert metric(text, "trinity_model_version") == server.folder.serving().version


def test_json_and_grpc_give_the_same_answers(server, client):
    asked = {
        "Rank": SLATE | {"with_counts": True, "items": {"i10": {"card_type": "video"}}},
        "Audience": {"item_id": "i20", "top": 3, "as_of_ns": NOW},
    }
    for name, fields in asked.items():
        request = json_format.ParseDict(fields, getattr(ranking_pb2, f"{name}Request")())
        expected = client._call(name, request)
        for body in (fields, json_format.MessageToDict(request)):  # The second is in camel case.
            status, answer = send(server, f"/v1/{name.lower()}", body)
            assert status == 200
            assert json_format.ParseDict(answer, type(expected)()) == expected
            assert answer.keys() == set(expected.DESCRIPTOR.fields_by_name)
            assert answer["as_of_ns"] == str(NOW)


def test_values_are_taken_as_people_send_them(server, client, monkeypatch):
    calls = spy(monkeypatch, server, "record", [])
    attributes = {
        "user_age": 34.0,
        "user_paid": True,
        "user_city": None,
        "item_tags": ["b", "a"],
        "item_vector": [0.5, 1],
    }
    others = {"card_type": None, "position": "3", "variant": 2, "score": "0.25"}
    shown = {"event_id": 1, "user_id": 41.0, "item_id": 2**63, "scenario": "home", **others}
    times = NOW, str(NOW), float(NOW)
    body = {
        "impressions": [shown | {"timestamp_ns": t, "attributes": attributes} for t in times],
        "outcomes": [{"event_id": 1, "click": 1, "reactions": {"like": True, "hide": False}}],
    }
    saved = codecs.BOM_UTF8 + json.dumps(body).encode()
    assert send(server, "/v1/record", saved) == (200, {"refused": []})
    same = impression(1, NOW, 41, 2**63, "home", position=3, variant=2, score=0.25, **attributes)
    client.record([same])
    (impressions, (outcome,)), ((expected,), _) = calls
    assert impressions == [expected] * 3
    assert (expected.user_id, expected.variant, expected.score) == ("41", "2", 0.25)
    assert (outcome.event_id, outcome.click, outcome.reactions) == ("1", True, {"like": 0})


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("rank", SLATE | {"itemids": []}, 400, "unknown field 'itemids' (did you mean item_ids?)"),
        ("rank", SLATE | {"item_ids": "i1"}, 400, 'item_ids must be a list, not "i1"'),
        ("rank", SLATE | {"item_ids": ["i", None]}, 400, "item_ids[1] must be text or a number"),
        ("rank", SLATE | {"item_ids": [10**30]}, 400, "too large to be an exact id"),
        ("rank", SLATE | {"as_of_ns": "1e999999"}, 400, "as_of_ns must be from"),
        ("rank", SLATE | {"as_of_ns": 1.5}, 400, "as_of_ns must be a whole number, not 1.5"),
        ("rank", SLATE | {"with_counts": "yes"}, 400, "with_counts must be true or false"),
        ("rank", SLATE | {"model_version": 77}, 400, "no model version 77"),
        ("rank", SLATE | {"context": {"context_a": [[1]]}}, 400, "context['context_a'] must be"),
        ("rank", SLATE | {"item_ids": [*range(5001)]}, 413, "5,001 candidates"),
        ("rank", [], 400, "the body must be an object"),
        ("rank", b"{'a'", 400, "JSON Parse error"),
        ("rank", None, 400, "takes POST"),
        ("record", {"impressions": [SHOWN, SHOWN | {"age": 3}]}, 400, "impressions[1] has the unk"),
        ("record", {"impressions": [SHOWN | {"timestamp_ns": 17e8}]}, 400, "must be nanoseconds"),
        ("record", {"impressions": [SHOWN | {"score": "inf"}]}, 400, "[0]: score must be finite"),
        ("upsert", {"users": [{"attributes": {"user_age": 3}}]}, 400, "users[0]: user_id is empty"),
        ("upsert", {"items": [{"item_id": 1, "attributes": {"a": 1}}]}, 400, "start with item_"),
        ("audience", {"item_id": "i", "top": -1}, 400, "top must be from 0"),
        ("audience", {"item_id": "i", "max_seconds": "nan"}, 400, "max_seconds must be from"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause_and_counted(server, path, body, status, cause):
    code = "INVALID_ARGUMENT" if status == 400 else "RESOURCE_EXHAUSTED"
    before = counted(server, path.title(), code)
    found, answer = send(server, f"/v1/{path}", body)
    assert found == status
    assert cause in answer["error"]
    assert counted(server, path.title(), code) == before + 1


def test_a_web_page_cannot_post_a_form(server):
    page = TOKEN | {"Origin": "null", "Content-Type": "text/plain"}
    assert send(server, "/v1/record", {}, page)[0] == 400
    assert send(server, "/v1/record", {}, page | {"Content-Type": "application/json"})[0] == 200


def test_a_caller_that_waits_to_send_its_body_is_told_to_go_on(server):
    with connect(server) as connection:
        waiting = TOKEN | {"Expect": "100-continue", "Content-Length": "2"}
        connection.request("POST", "/v1/record", headers=waiting)
        assert connection.sock.recv(100).startswith(b"HTTP/1.1 100")
        connection.send(b"{}")
        assert connection.getresponse().status == 200


def test_only_health_needs_no_token(server):
    assert send(server, "/healthz", headers={}) == (200, {"status": "SERVING"})
    assert send(server, "/v1/rank", SLATE, {})[0] == 401
    assert send(server, "/metrics", headers={})[0] == 401
    with Client(server.address(server.port)) as stranger, pytest.raises(grpc.RpcError):
        stranger.rank("u", "home", ["i"])
    assert counted(server, "Rank", "UNAUTHENTICATED") == 2


def test_health_follows_the_store_and_keeps_the_cause_from_strangers(server, monkeypatch):
    def fail(*_, **__):
        raise UnavailableError("the store is gone")

    for name in ("follow_the_model", "rank"):
        monkeypatch.setattr(server.ranking, name, fail)
    wait_until(lambda: send(server, "/healthz", headers={}) == (503, {"status": "NOT_SERVING"}))
    assert send(server, "/healthz")[1]["error"] == "the store is gone"
    assert send(server, "/v1/rank", SLATE) == (503, {"error": "the store is gone"})
    monkeypatch.undo()
    wait_until(lambda: send(server, "/healthz")[0] == 200)


def test_a_full_server_refuses_and_counts_and_still_answers_health_checks(server, client):
    release = threading.Event()
    before = counted(server, "Rank", "RESOURCE_EXHAUSTED")
    held = [server.gate.lanes.reads.submit(release.wait) for _ in range(limits.MAX_IN_FLIGHT)]
    try:
        assert send(server, "/v1/rank", SLATE)[0] == 429
        with pytest.raises(grpc.RpcError, match="in flight"):
            client.rank("u", "home", ["i"])
        assert (send(server, "/healthz")[0], grpc_health(server)) == (200, "SERVING")
        assert client.record() == []
    finally:
        release.set()
    assert all(future.result() for future in held)
    assert counted(server, "Rank", "RESOURCE_EXHAUSTED") == before + 2


def test_upsert_reaches_the_service_spelt_and_merged(server, client, monkeypatch):
    calls = spy(monkeypatch, server, "upsert")
    item = {"card_type": "video", "item_topic": "film", "item_tags": None}
    client.upsert(users={41: {"user_age": 34}}, items={7: item}, retired=[8.0])
    body = {
        "users": [{"user_id": "41.0", "attributes": {"user_age": 34}}],
        "items": [
            {"item_id": 7, "card_type": "video", "attributes": {"item_topic": "film"}},
            {"item_id": 7, "attributes": {"item_tags": None}},
        ],
        "retired": [8],
    }
    assert send(server, "/v1/upsert", body) == (200, {})
    details = ItemDetails("video", {"item_topic": "film", "item_tags": ""})
    assert calls == [({"41": {"user_age": "34"}}, {"7": details}, ["8"])] * 2


def test_impressions_that_were_left_out_are_named(server, client, monkeypatch):
    spy(monkeypatch, server, "record", [(1, "too many scenarios")])
    with pytest.warns(RankingWarning, match="too many scenarios"):
        (refused,) = client.record([impression(name, NOW, "u", "i", "s") for name in "ab"])
    assert (refused.index, refused.event_id, refused.reason) == (1, "b", "too many scenarios")


def test_rank_names_a_version_and_says_what_that_one_does_not_know(server, client):
    given = {"user": {"user_age": 30, "user_aeg": 30}, "items": {"i20": {"item_colour": "red"}}}
    newest = client.rank("u1", NEW_SCENARIO, ["i20"], as_of=NOW, **given)
    first = client.rank("u1", NEW_SCENARIO, ["i20"], as_of=NOW, model_version=1)
    assert (newest.unknown_scenario, first.unknown_scenario) == (False, True)
    assert newest.unknown_attributes == ["item_colour", "user_aeg"]
    items, _, version, _ = first
    assert (version, first.as_of_ns, first.warnings) == (1, NOW, [])
    assert items[0].p_click != newest.items[0].p_click


def test_an_upserted_item_ranks_as_described_until_it_is_retired(server, client):
    film = {"card_type": "video", "item_topic": "film"}
    described = client.rank("u1", "home", [900], items={900: film}, as_of=NOW).items
    client.upsert(items={900: film})
    assert client.rank("u1", "home", [900], as_of=NOW).items == described
    client.upsert(retired=[900])
    slate = client.rank("u1", "home", ["900.0", "i20"], as_of=NOW)
    assert ([item.item_id for item in slate.items], slate.retired) == (["i20"], ["900.0"])
    _, answer = send(server, "/v1/rank", SLATE | {"item_ids": [900], "with_counts": True})
    assert (answer["slate"]["score"], answer["retired"]) == ([], ["900"])
    client.upsert(items={900: {}})
    assert client.rank("u1", "home", [900], as_of=NOW).items == described


def test_on_an_old_log_rank_counts_as_of_its_end_and_says_so(client):
    with pytest.warns(RankingWarning, match="as of 2024-03-0"):
        slate = client.rank("u1", "home", ["i20"], with_counts=True)
    assert slate.as_of_ns == pytest.approx(NOW, abs=3600 * 10**9)
    assert slate.counts["i20"]["item_30d_all_view"] > 0


@pytest.fixture
def endless(server, monkeypatch):
    """The state's users come round again and again. Gives the list of the batches taken."""
    state, taken = server.ranking.state, []
    batches = list(state.users("i20", ItemDetails(), "home", NOW))

    def users(*_):
        for batch in itertools.cycle(batches):
            taken.append(batch)
            yield batch

    monkeypatch.setattr(state, "users", users)
    yield taken
    wait_until(lambda: server.gate.lanes.searches.in_flight == 0)


def test_a_search_says_how_far_it_got(server, client):
    found = client.audience("i20", as_of=NOW)
    assert (len(found), found.searched, found.incomplete) == (10, 300, False)


def test_a_search_gives_its_best_before_the_deadline(server, endless):
    with (
        Client(server.address(server.port), token="secret", timeout=1.5) as hurried,
        pytest.warns(RankingWarning, match="ran out of time"),
    ):
        found = hurried.audience("i20", as_of=NOW)
    assert (len(found), found.incomplete) == (10, True)
    assert found.searched >= 200
    assert send(server, "/v1/audience", {"item_id": "i20", "max_seconds": 0.1})[1]["incomplete"]


def test_searches_are_bounded_leave_room_for_rank_and_end_with_their_callers(
    server, client, endless
):
    searches, half = server.gate.lanes.searches, limits.MAX_SEARCHES // 2
    before = counted(server, "Audience", "CANCELLED")
    with ExitStack() as callers:
        channel = callers.enter_context(grpc.insecure_channel(server.address(server.port)))
        search = ranking_pb2_grpc.RankingStub(channel).Audience.future
        request = ranking_pb2.AudienceRequest(item_id="i20")
        calls = [search(request, 60, [("authorization", "Bearer secret")]) for _ in range(half)]
        for _ in range(half):
            connection = callers.enter_context(connect(server))
            connection.request("POST", "/v1/audience", b'{"item_id": "i20"}', TOKEN)
        wait_until(lambda: searches.in_flight == limits.MAX_SEARCHES and endless)
        assert send(server, "/v1/audience", {"item_id": "i20"})[0] == 429
        assert client.rank("u1", "home", ITEMS, as_of=NOW).items
        assert (send(server, "/healthz")[0], grpc_health(server)) == (200, "SERVING")
        assert not any(call.done() for call in calls)
    left = time.monotonic()
    wait_until(lambda: counted(server, "Audience", "CANCELLED") == before + limits.MAX_SEARCHES)
    assert time.monotonic() - left < 5
