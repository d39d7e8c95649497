from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from trinity_tf.evaluation import gate
from trinity_tf.evaluation.labels import SliceSummary, click_floods, ranking_collapses, rate_jumps
from trinity_tf.evaluation.metrics import Scored, slate_auc

ROWS = 20_000
SMALL, TINY = np.arange(ROWS) < 3000, np.arange(ROWS) >= ROWS - 8
SCENARIOS = {"big": ~SMALL & ~TINY, "small": SMALL, "tiny": TINY}


class World:
    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.base = np.where(SMALL, -3.5, -0.5)
        self.signal = self.rng.normal(size=ROWS)
        label = self.rng.random(ROWS) < expit(self.base + self.signal)
        self.rows = Scored(np.float64(label), self.model(), np.arange(ROWS) // 5, ROWS // 5)

    def model(self, noise=0.1, shift=0):
        return expit(self.base + self.signal + noise * self.rng.normal(size=ROWS) + shift)

    def judge(self, candidate, **references):
        references = references or {"deployed": self.model()}
        return gate.judge(replace(self.rows, p=candidate), references, SCENARIOS)


def failures(decision):
    return {(check.metric, check.scenario) for check in decision.checks if check.status == "fail"}


def test_an_equally_good_candidate_usually_passes():
    worlds = map(World, range(30))
    assert sum(world.judge(world.model()).promote for world in worlds) >= 24


def of_likes(world, p, rows=ROWS):
    label = np.where(np.arange(ROWS) < rows, world.rows.label, np.nan)
    likes, ordinary = replace(world.rows, label=label, p=p), np.ones(ROWS, bool)
    return gate.check_reaction("like", likes, "deployed", world.model(), ordinary)


@pytest.mark.parametrize(
    ("damage", "failed"),
    [({}, set()), ({"noise": 1}, {"AUC", "log loss"}), ({"shift": -0.2}, {"COPC"})],
)
def test_a_clearly_worse_reaction_rejects_the_candidate(damage, failed):
    world = World()
    checks = of_likes(world, world.model(**damage))
    decision = gate.judge(world.rows, {"deployed": world.rows.p}, SCENARIOS, reactions=checks)
    assert {check.metric for check in decision.checks if check.status == "fail"} >= failed
    assert decision.promote == (not failed)
    assert ("of like overall" in decision.reason) == bool(failed)


def test_a_few_reactions_decide_nothing():
    world = World()
    checks = of_likes(world, world.model(noise=1), rows=200)
    assert {check.status for check in checks} == {"insufficient evidence"}


def test_a_thin_slice_is_insufficient_evidence():
    world = World()
    decision = world.judge(world.model(noise=0))
    assert decision.promote
    assert {c.status for c in decision.checks if c.scenario == "tiny"} == {"insufficient evidence"}


@pytest.mark.parametrize(
    ("predicted", "status"), [(9.9, "insufficient evidence"), (10.1, "pass"), (40, "fail")]
)
def test_a_scenario_with_few_clicks_decides_only_against_many_predicted(predicted, status):
    world = World()
    thin = np.arange(ROWS) < 400
    label = np.where(thin, np.arange(ROWS) % 80 == 0, world.rows.label)  # Five clicks.
    rows = replace(world.rows, label=label, p=np.where(thin, predicted / 400, world.rows.p))
    decision = gate.judge(rows, {"deployed": np.where(thin, 5 / 400, rows.p)}, {"thin": thin})
    statuses = {check.metric: check.status for check in decision.checks if check.scenario}
    assert statuses == {"AUC": "insufficient evidence", "COPC": status}


def test_a_loss_on_the_small_scenario_is_not_hidden_by_a_gain_overall():
    world = World()
    candidate = np.where(SMALL, 0.045, world.model(noise=0))
    deployed = np.where(SMALL, world.model(), world.model(noise=0.8))
    assert failures(world.judge(candidate, deployed=deployed)) == {("AUC", "small")}
    assert gate.judge_as_paper(replace(world.rows, p=candidate), "v1", deployed, {}, 0.05).promote


def test_miscalibration_fails_with_its_numbers():
    world = World()
    decision = world.judge(world.model(shift=0.9 * SMALL))
    assert ("COPC", "small") in failures(decision)
    assert not decision.promote
    assert decision.reason.startswith("The candidate lost: ")


@pytest.mark.parametrize("constant", [0.0, 1.0])
def test_a_saturated_candidate_loses_with_finite_numbers(constant):
    world = World()
    decision = world.judge(np.full(ROWS, constant))
    assert not decision.promote
    assert np.isfinite(
        [[c.candidate, c.tolerance, *c.interval] for c in decision.checks if c.interval]
    ).all()


def test_a_decline_shows_against_the_older_model():
    world = World()
    worse = world.model(noise=0.4)
    assert world.judge(worse, deployed=worse).promote
    assert "for older" in world.judge(worse, deployed=worse, older=world.model(noise=0)).reason


@pytest.mark.parametrize(("bias", "promoted"), [(2.0, True), (0.1, False)])
def test_a_far_worse_model_is_not_kept_over_one_slice(bias, promoted):
    world = World()
    decision = world.judge(world.model(shift=0.55 * SMALL), v1=world.model(shift=bias * ~SMALL))
    assert decision.promote == promoted
    lost = {(c.metric, c.scenario, c.status) for c in decision.checks if c.status[0] in "fo"}
    assert lost == {("COPC", "small", "outweighed" if promoted else "fail")}


def test_a_worse_order_within_requests_is_not_hidden_by_telling_users_apart():
    rng, slates = np.random.default_rng(0), np.arange(ROWS) // 5
    user, item = rng.normal(0, 2, ROWS // 5)[slates], rng.normal(0, 0.5, ROWS)
    label = np.float64(rng.random(ROWS) < expit(user + item))
    rows, deployed = Scored(label, expit(user), slates, ROWS // 5), {"v1": expit(item)}
    assert gate.judge(rows, deployed, {}).promote
    assert failures(gate.judge(rows, deployed, {}, slates=slates)) == {
        ("AUC within a request", None)
    }


def test_copc_is_judged_without_calibration_within_the_day():
    world = World()
    references = {"v1": world.rows.p}
    steady = gate.Steady(world.model(shift=0.9 * SMALL), references, np.ones(ROWS, bool))
    assert failures(gate.judge(world.rows, references, SCENARIOS, steady)) == {("COPC", "small")}


def test_slate_auc_is_the_mean_over_requests_with_both_classes():
    label, p = np.float64([1, 0, 0, 1, 0, 1, 1]), np.float64([5, 4, 6, 2, 1, 9, 8])
    slates = np.array([0, 0, 0, 1, 1, 2, 2])
    assert slate_auc(Scored(label, p, slates, 3), slates).value == 0.75


def test_the_first_model_must_beat_the_base_rates():
    world = World()
    rates = np.where(SMALL, *(world.rows.label[rows].mean() for rows in (SMALL, ~SMALL)))
    assert gate.judge_first(world.rows, rates).promote
    noise = expit(world.base + world.rng.normal(size=ROWS))
    assert not gate.judge_first(replace(world.rows, p=noise), rates).promote


def test_the_papers_rule_needs_a_strict_rise_and_copc_within_delta():
    world = World()

    def promoted(candidate, deployed, delta):
        rows = replace(world.rows, p=candidate)
        return gate.judge_as_paper(rows, "v1", deployed, {"big": ~SMALL}, delta).promote

    assert not promoted(world.rows.p, world.rows.p, 1)
    better, deployed = world.model(noise=0, shift=0.3), world.model(noise=0.5)
    assert [promoted(better, deployed, delta) for delta in (0.05, 0.2)] == [False, True]


def day(clicks, rows=10_000, name="a", **metrics):
    return {name: SliceSummary(rows, clicks, 1.0, **metrics)}


@pytest.mark.parametrize(
    ("today", "earlier", "jumped"),
    [
        (day(500), [day(1000)], True),
        (day(2000), [day(1000)], True),
        (day(850), [day(1000)], False),  # Sure, but small.
        (day(5, rows=100), [day(1000)], False),  # Large, but noise.
        (day(600), [day(600), day(1400), day(1000)], False),  # It always swings.
        (
            day(600, copc=0.6, copc_error=0.03),
            [day(n, copc=1, copc_error=0.03) for n in (600, 1400)],
            True,
        ),
        (day(1000, copc=1.5, copc_error=0.03), [day(1000, copc=1, copc_error=0.03)], False),
        (day(500), [day(1, name="b"), day(1, name="b"), day(1000)], False),  # Just launched.
    ],
)
def test_rate_jumps(today, earlier, jumped):
    assert bool(rate_jumps(today, earlier, 1.3)) == jumped


@pytest.mark.parametrize(("copc", "jumped"), [(1.1, False), (3.0, True)])
def test_a_model_catching_up_with_a_launch_is_no_jump(copc, jumped):
    def day(clicks, copc):
        return {"new": SliceSummary(250, clicks, 1.0, copc=copc, copc_error=0.2 * copc)}

    launch = [day(11, 0.2), day(10, 0.2), day(10, 0.9)]
    assert bool(rate_jumps(day(18, copc), launch, 1.3)) == jumped


@pytest.mark.parametrize(
    ("earlier", "flooded"),
    [
        (day(100, eager_clicks=5), True),
        (day(100, eager_clicks=30), False),
        (day(9, name="b"), True),
    ],
)
def test_click_floods(earlier, flooded):
    assert bool(click_floods(day(150, rows=2000, eager_clicks=60), [earlier])) == flooded
    assert not click_floods(day(20, rows=200, eager_clicks=10), [earlier])


def test_ranking_collapses():
    earlier = [day(1000, auc=0.7, auc_error=0.01)]
    assert ranking_collapses(day(1000, auc=0.51, auc_error=0.01), earlier) == {
        "a": pytest.approx(0.7)
    }
    assert not ranking_collapses(day(1000, auc=0.63, auc_error=0.01), earlier)
    assert not ranking_collapses(day(20, auc=0.51, auc_error=0.08), earlier)
