import signal
import ssl
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager

import grpc
import polars as pl
import pytest
import trustme
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from tests.cli.test_commands import trinity
from tests.features.test_counter import FEATURES
from tests.support import NEW_SCENARIO, date, make_day, outcomes, wait_until
from trinity_tf import Access, Config, InputError, Server, predict, rollback
from trinity_tf.client import Client, impression, outcome
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.logs.reader import read_log
from trinity_tf.pipeline.replay import lean_pipeline
from trinity_tf.schema.features import is_cell
from trinity_tf.schema.log_config import LogConfig

NOW = 1_709_510_400 * 10**9  # The end of the third day.
ITEMS = [f"i{n}" for n in range(10, 70)]


@contextmanager
def serving(root, client=None, **options):
    with (
        Server(root, 0, 0, **options) as server,
        Client(server.address(server.port), **client or {}) as connected,
    ):
        yield server, connected


@pytest.fixture(scope="module")
def shared(trained, tmp_path_factory):
    with serving(trained.folder.root, state=tmp_path_factory.mktemp("state") / "s.sqlite") as both:
        yield both


def read(days):
    log = read_log(pl.concat(make_day(day, launch=2) for day in days).to_pandas(), LogConfig())
    return log.with_columns(
        ns=pl.col("timestamp").to_physical(),
        event_id=pl.format(f"{days}-{{}}", pl.int_range(pl.len())),
    )


def record(client, log):
    names = (
        "event_id",
        "ns",
        "user_id",
        "item_id",
        "scenario",
        "card_type",
        "user_age",
        "item_topic",
    )
    views = [
        impression(*row[:6], user_age=row[6], item_topic=row[7]) for row in log.select(names).rows()
    ]
    clicks = log.filter(click=1).select("event_id", "duration_s").rows()
    client.record(outcomes=[outcome(name, duration_s=seconds) for name, seconds in clicks])
    client.record(views)


def code_of(call):
    try:
        call()
    except grpc.RpcError as error:
        return error.code()
    return StatusCode.OK


def health(server):
    with grpc.insecure_channel(server.address(server.port)) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), 5)
    return health_pb2.HealthCheckResponse.ServingStatus.Name(reply.status)


def test_online_counts_and_scores_equal_offline_ones_across_a_swap_that_adds_a_scenario(
    root, state
):
    log, latest = read(range(3)), Server(root).folder.serving().version
    counts = pl.concat(EventCounter(log, layout_of(log, FEATURES)).features())
    rollback(root, to=1)
    with serving(root, state=state, seed=False) as (server, client):
        for rows, swap_to in ((slice(0, 7000), None), (slice(7000, None), latest)):
            if swap_to:
                version = rollback(root, to=swap_to).version
                wait_until(lambda v=version: client.rank("u", "home", ["i"]).model_version == v)
            record(client, log[rows])
            scores = predict(root, log.to_pandas())["p_click"].to_numpy()
            for row in counts.with_columns(p=scores)[rows].gather_every(50).to_dicts():
                item = {row["item_id"]: {"card_type": row["card_type"]}}
                slate = client.rank(
                    row["user_id"],
                    row["scenario"],
                    item,
                    items=item,
                    as_of=row["ns"],
                    with_counts=True,
                )
                assert slate.counts[row["item_id"]] == {
                    n: v for n, v in row.items() if is_cell(n) and v
                }
                assert slate.items[0].p_click == pytest.approx(row["p"], abs=1e-5)
        assert health(server) == "SERVING"


def test_the_seed_is_the_pipelines_log_and_recording_it_again_adds_nothing(shared):
    _, client = shared
    log = read(range(3))
    before = client.rank("u1", "home", ITEMS, as_of=NOW, with_counts=True).counts
    assert before["i20"]["item_30d_all_view"] == log.filter(item_id="i20").height
    record(client, log.tail(500))
    assert client.rank("u1", "home", ITEMS, as_of=NOW, with_counts=True).counts == before


def test_a_slate_is_ordered_and_says_why_items_were_dropped(shared):
    slates = [
        shared[1].rank(f"u{n}", "home", [*ITEMS, "never-shown"], as_of=NOW) for n in range(20)
    ]
    for slate in slates:
        assert sorted(item.item_id for item in [*slate.items, *slate.dropped]) == [
            *ITEMS,
            "never-shown",
        ]
        assert slate.items == sorted(slate.items, key=lambda item: -item.score)
        assert all(
            0 < item.p_satisfied < item.p_click < item.expected_seconds for item in slate.items
        )
        assert all(drop.p_satisfied < drop.mean - 2 * drop.deviation for drop in slate.dropped)
    assert 0 < sum(len(slate.dropped) for slate in slates) < 20 * len(ITEMS) / 2


def test_given_attributes_override_stored_ones(shared):
    def p_click(**given):
        return shared[1].rank("u1", "home", ["i20"], as_of=NOW, **given).items[0].p_click

    assert p_click(user={"user_age": 21.0}, items={"i20": {"item_topic": "film"}}) == p_click()
    assert p_click(items={"i20": {"item_topic": "sport"}}) < p_click()


def test_the_audience_is_the_users_whom_rank_scores_highest(shared):
    client, item = shared[1], {"card_type": "video", "item_topic": "film"}
    everyone = client.audience("never-shown", 1000, item=item, as_of=NOW)
    assert len(everyone) == 300
    assert everyone[0].p_satisfied > 2 * everyone[-1].p_satisfied
    for member in (everyone[0], everyone[-1]):
        slate = client.rank(
            member.user_id, "home", ["never-shown"], items={"never-shown": item}, as_of=NOW
        )
        assert slate.items[0].p_satisfied == pytest.approx(member.p_satisfied, abs=1e-6)


GOOD = impression("good", NOW, "u", "i", "home")


@pytest.mark.parametrize(
    ("call", "code", "cause"),
    [
        (
            lambda c: c.record([GOOD, impression("e", NOW // 10**6, "u", "i", "s")]),
            "INVALID",
            r"impressions\[1\]: timestamp_ns must be nano",
        ),
        (lambda c: c.record([GOOD, impression("e", 2 * NOW, "u", "i", "s")]), "INVALID", "future"),
        (
            lambda c: c.record([GOOD, impression("", NOW, "u", "i", "s")]),
            "INVALID",
            "event_id is empty",
        ),
        (
            lambda c: c.record([GOOD, impression("e", NOW, "u", "i", "s", age=3)]),
            "INVALID",
            "must start with user_",
        ),
        (
            lambda c: c.record([GOOD], [outcome("good", duration_s=float("nan"))]),
            "INVALID",
            r"outcomes\[0\]: duration_s",
        ),
        (lambda c: c.record([GOOD] * 50_001), "RESOURCE", "limit is 50,000"),
        (lambda c: c.rank("u", "s", top=1001), "RESOURCE", "limit is 1,000"),
        (lambda c: c.rank("u", "s", explore=101), "RESOURCE", "limit is 100"),
        (lambda c: c.rank("u", "s", ["i", "i"]), "INVALID", "twice"),
        (
            lambda c: c.rank("u", "s", ["i"], user={"user_age": float("inf")}),
            "INVALID",
            "not finite",
        ),
        (lambda c: c.rank("u", "s", ["i"], items={"j": {}}), "INVALID", "not in item_ids"),
        (lambda c: c.rank("u" * 2000, "s", ["i"]), "RESOURCE", "characters in user_id"),
        (lambda c: c.rank("u", "s", map(str, range(5001))), "RESOURCE", "candidates"),
        (lambda c: c.audience(""), "INVALID", "item_id is empty"),
        (
            lambda c: c._channels[0].unary_unary("/trinity.v1.Ranking/Rank")(b"\xff\xff"),
            "INVALID",
            "malformed",
        ),
    ],
)
def test_a_bad_request_is_refused_with_its_cause_and_changes_nothing(shared, call, code, cause):
    server, client = shared
    stored = server.ranking.state.journal.view().position
    with pytest.raises(grpc.RpcError, match=cause) as error:
        call(client)
    assert error.value.code().name.startswith(code)
    assert server.ranking.state.journal.view().position == stored


def test_junk_scenarios_are_refused_one_by_one_and_lock_nothing_out(trained, tmp_path):
    junk = [impression(f"e{n}", NOW, "u", "i", f"s{n}") for n in range(300)]
    with serving(trained.folder.root, state=tmp_path / "s.sqlite", seed=False) as (_, client):
        assert [refused.index for refused in client.record([*junk, GOOD])] == [*range(200, 300)]
        assert client.record([impression("new", NOW, "u", "i", "new")]) == []
        counts = client.rank("u", "new", ["i"], as_of=NOW + 1, with_counts=True).counts["i"]
    assert (counts["item_1h_all_view"], counts["item_here_1h_view"]) == (202, 1)


def test_reflection_and_metrics(shared):
    server, client = shared
    client.rank("u", NEW_SCENARIO, ["i"])
    with grpc.insecure_channel(server.address(server.port)) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        assert "trinity.v1.Ranking" in database.get_services()
        assert (
            database.FindFileContainingSymbol("trinity.v1.Ranking").service[0].method[1].name
            == "Rank"
        )
    with urllib.request.urlopen(f"http://{server.address(server.rest_port)}/metrics") as reply:
        assert b'trinity_requests_total{code="OK",method="Rank"}' in reply.read()


def test_recorded_events_come_back_as_a_log_that_trains(root):
    with serving(root) as (_, client):
        record(client, read([3]))
    assert "Wrote 3,000 recorded" in trinity("export", "--root", root).stdout
    (day,) = lean_pipeline(root / "online" / "log", root, Config()).run()
    assert (day.day, day.rows, outcomes([day])) == (date(3), 3000, ["promoted"])
    assert (
        day.scenarios["home"].clicks == make_day(3, launch=2).filter(scenario="home")["click"].sum()
    )
    lines = trinity(
        "audience", "--root", root, "--item", "new", "--top", 3, "--set", "card_type=news"
    ).stdout
    assert [line.split()[-1][0] for line in lines.splitlines()[2:]] == ["u"] * 3


@pytest.mark.parametrize("fault", ["killed", "frozen"])
def test_a_store_that_is_down_is_unavailable_and_the_service_recovers(trained, redis_server, fault):
    with serving(trained.folder.root, {"timeout": 3}, state=redis_server.url, seed=False) as (
        server,
        client,
    ):
        client.record([GOOD])
        redis_server.kill() if fault == "killed" else redis_server.process.send_signal(
            signal.SIGSTOP
        )
        assert code_of(lambda: client.rank("u", "home", ["i"])) == StatusCode.UNAVAILABLE
        assert code_of(lambda: client.record([GOOD])) == StatusCode.UNAVAILABLE
        wait_until(lambda: health(server) == "NOT_SERVING")
        redis_server.start() if fault == "killed" else redis_server.process.send_signal(
            signal.SIGCONT
        )
        wait_until(lambda: health(server) == "SERVING")
        assert (
            client.rank("u", "home", ["i"], as_of=NOW + 1, with_counts=True).counts["i"][
                "pair_1h_view"
            ]
            == 1
        )


def test_scoring_through_a_model_server_that_goes_down_and_comes_back(trained, shared, tmp_path):
    def slate(client):
        return client.rank("u1", "home", ITEMS, as_of=NOW).items

    models = Server(trained.folder.root, 0, 0, seed=False, state=tmp_path / "unused").__enter__()
    options = {"state": tmp_path / "state", "model_server": models.address(models.port)}
    with serving(trained.folder.root, **options) as (_, client):
        remote, local = ({i.item_id: i.score for i in slate(c)} for c in (client, shared[1]))
        assert remote == pytest.approx(local, rel=1e-5)
        models.__exit__()
        assert code_of(lambda: slate(client)) == StatusCode.UNAVAILABLE
        with models:
            wait_until(lambda: code_of(lambda: slate(client)) == StatusCode.OK)


def test_tls_and_the_token_guard_grpc_and_rest(trained, tmp_path):
    authority, pem, ca = trustme.CA(), tmp_path / "server.pem", tmp_path / "ca.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(ca)
    options = {"access": Access(pem, pem, "secret"), "state": tmp_path / "state", "seed": False}
    with Server(trained.folder.root, 0, 0, **options) as server:
        codes = []
        for credentials in (
            {"ca": ca, "token": "secret"},
            {"ca": ca, "token": "guess"},
            {"ca": ca},
            {"token": "secret"},
        ):
            with Client(server.address(server.port), **credentials) as client:
                codes.append(code_of(lambda c=client: c.rank("u", "s", ["i"])).name)
        assert codes == ["OK", "UNAUTHENTICATED", "UNAUTHENTICATED", "UNAVAILABLE"]
        url, tls = (
            f"https://{server.address(server.rest_port)}/v1/models/trinity",
            ssl.create_default_context(cafile=ca),
        )
        with urllib.request.urlopen(
            urllib.request.Request(url, headers={"Authorization": "Bearer secret"}), context=tls
        ) as reply:
            assert reply.status == 200
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(url, context=tls)
    with pytest.raises(InputError, match="--insecure"):
        Access(token="secret").check("0.0.0.0")


def test_the_client_does_not_import_tensorflow():
    code = (
        "import sys, trinity_tf.client; print({'tensorflow', 'numpy', 'polars'} & {*sys.modules})"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
        == "set()\n"
    )


def test_guests_have_no_history_and_any_spelling_names_the_same_thing(trained, tmp_path):
    with serving(trained.folder.root, state=tmp_path / "s.sqlite", seed=False) as (_, client):
        users = [None, "NULL", "", 41, "41.0"]
        shown = [impression(n, NOW, user, 900.0, "home", "news") for n, user in enumerate(users)]
        client.record(shown, [outcome("0.0", duration_s=1)])

        def counts(user):
            return client.rank(user, "home", ["900.0"], as_of=NOW + 10**10, with_counts=True).counts

        assert counts("41")["900.0"]["1h_all_news_view"] == 2
        as_guest = counts(None)["900.0"]
        assert (as_guest["item_1h_all_view"], as_guest["item_1h_all_click"]) == (5, 1)
        assert all(name.startswith(("item_", "scenario_")) for name in as_guest)
        assert [member.user_id for member in client.audience(900)] == ["41"]
